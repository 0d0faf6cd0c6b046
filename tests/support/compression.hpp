#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace switchyard::tests {

// By their numbers in the zip format.
enum class Compression : std::uint8_t { deflate = 8, bzip2 = 12 };

// Packs each member of an archive anew, as a zip tool would.
void compress_members(const std::filesystem::path& path, Compression method);
// Deflates each member: a name, and its bytes.
void write_zip(const std::filesystem::path& path,
               const std::vector<std::pair<std::string, std::string>>& members);

}  // namespace switchyard::tests
