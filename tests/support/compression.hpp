#pragma once

#include <cstdint>
#include <filesystem>

namespace switchyard::tests {

// By their numbers in the zip format.
enum class Compression : std::uint8_t { deflate = 8, bzip2 = 12 };

// Packs each member of an archive anew, as a zip tool would.
void compress_members(const std::filesystem::path& path, Compression method);

}  // namespace switchyard::tests
