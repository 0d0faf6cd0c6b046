#include "files/archive.hpp"

#include <zip.h>

#include <ctime>

namespace switchyard::detail {
namespace {

using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

Source source_of(std::string_view bytes) {
  Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free);
  require(source != nullptr, "there is no memory for a zip archive");
  return source;
}

zip_t* open(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  zip_t* archive = zip_open_from_source(source.get(), flags, &error);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  require(archive != nullptr, "the zip archive is truncated or damaged ({})", reason);
  zip_source_keep(source.get());  // The archive releases it too.
  return archive;
}

}  // namespace

Archive::Archive(std::string_view bytes)
    : archive_(open(source_of(bytes), ZIP_RDONLY | ZIP_CHECKCONS), zip_discard) {}

std::optional<std::string> Archive::read(const char* name, Index limit,
                                         std::string_view limit_name) const {
  zip_stat_t status;
  if (zip_stat(archive_.get(), name, 0, &status) != 0) return std::nullopt;
  require(limit >= 0 && status.size <= static_cast<zip_uint64_t>(limit),
          "{} has {} bytes, more than the limit {} = {}", name, status.size, limit_name, limit);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive_.get(), status.index, 0), zip_fclose);
  require(file != nullptr, "cannot unpack {} ({})", name, zip_strerror(archive_.get()));

  // The buffer grows with what arrives, since the declared size may be false. The checksum is
  // verified only by a read past the end.
  constexpr std::size_t first_size = std::size_t{16} << 20;
  std::string bytes;
  std::size_t filled = 0;
  while (filled <= status.size) {
    if (filled == bytes.size())
      bytes.resize(std::min<std::size_t>(status.size + 1, std::max(first_size, 4 * filled)));
    const zip_int64_t count = zip_fread(file.get(), bytes.data() + filled, bytes.size() - filled);
    require(count >= 0, "{} is damaged ({})", name, zip_file_strerror(file.get()));
    if (count == 0) break;
    filled += count;
  }
  require(filled == status.size, "{} is damaged (its size is not the declared one)", name);
  bytes.resize(filled);
  return bytes;
}

std::string make_archive(const std::vector<ArchiveMember>& members) {
  constexpr std::time_t fixed_date = 946'728'000;  // 1 January 2000.
  const Source target = source_of({});
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(open(target, ZIP_TRUNCATE), zip_discard);
  const auto check = [&](bool succeeded) {
    require(succeeded, "cannot make a zip archive ({})", zip_strerror(archive.get()));
  };
  for (const ArchiveMember& member : members) {
    const Source source = source_of(member.bytes);
    const zip_int64_t index = zip_file_add(archive.get(), member.name, source.get(), 0);
    check(index >= 0);
    zip_source_keep(source.get());
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_mtime(archive.get(), index, fixed_date, 0) == 0);
  }
  if (zip_close(archive.get()) != 0) check(false);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();

  zip_stat_t status;
  require(zip_source_stat(target.get(), &status) == 0 && zip_source_open(target.get()) == 0,
          "cannot read a new zip archive back");
  std::string bytes(status.size, '\0');
  const zip_int64_t count = zip_source_read(target.get(), bytes.data(), bytes.size());
  zip_source_close(target.get());
  require(count == std::ssize(bytes), "cannot read a new zip archive back");
  return bytes;
}

}  // namespace switchyard::detail
