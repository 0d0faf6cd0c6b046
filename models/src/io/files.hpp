#pragma once
// Whole files. Errors name the path and the system's reason.

#include <filesystem>
#include <string>
#include <string_view>

namespace switchyard::detail {

// Writes a temporary file beside `path`, syncs it and renames it, so that an earlier file stays
// whole whatever happens. A device or a pipe is written directly.
void write_file(const std::filesystem::path& path, std::string_view bytes);
// Throws past `max_bytes`.
std::string read_file(const std::filesystem::path& path, std::size_t max_bytes = std::string::npos);

}  // namespace switchyard::detail
