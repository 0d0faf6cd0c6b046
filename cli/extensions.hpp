#pragma once

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <string>
#include <string_view>

namespace switchyard::cli {

// In any letter case.
inline bool has_extension(const std::filesystem::path& path, std::string_view extension) {
  const auto lower = [](unsigned char c) { return std::tolower(c); };
  return std::ranges::equal(path.extension().string(), extension, {}, lower, lower);
}

// Such a file describes a model, and holds no weights.
inline bool is_json(const std::string& path) { return has_extension(path, ".json"); }

}  // namespace switchyard::cli
