#include "support/compression.hpp"

#include <gtest/gtest.h>
#include <zip.h>

namespace switchyard::tests {

void compress_members(const std::filesystem::path& path, Compression method) {
  constexpr int fastest = 1;
  zip_t* archive = zip_open(path.c_str(), 0, nullptr);
  ASSERT_NE(archive, nullptr);
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i)
    EXPECT_EQ(zip_set_file_compression(archive, i, static_cast<int>(method), fastest), 0);
  EXPECT_EQ(zip_close(archive), 0);
}

void write_zip(const std::filesystem::path& path,
               const std::vector<std::pair<std::string, std::string>>& members) {
  zip_t* archive = zip_open(path.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  ASSERT_NE(archive, nullptr);
  for (const auto& [name, bytes] : members) {
    zip_source_t* source = zip_source_buffer(archive, bytes.data(), bytes.size(), 0);
    EXPECT_GE(zip_file_add(archive, name.c_str(), source, 0), 0);
  }
  EXPECT_EQ(zip_close(archive), 0);
}

}  // namespace switchyard::tests
