#include "files/archive.hpp"

#include <ctime>
#include <deque>

#include "files/format.hpp"
#include "files/zip_source.hpp"
#include "io/inflated.hpp"

namespace switchyard::detail {
namespace {

zip_t* open_on(const ZipSource& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  zip_t* archive = zip_open_from_source(source.get(), flags, &error);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (archive == nullptr) source.rethrow();
  require(archive != nullptr, "the zip archive is truncated or damaged ({})", reason);
  zip_source_keep(source.get());  // The archive releases it too.
  return archive;
}

// libzip's comparison of the two headers of each member rejects valid archives from several tools,
// so it serves only for ours. There, a damaged name would hide switchyard.json.
int flags_for(const Bytes& bytes) {
  const std::string start = bytes.part(0, 128);
  const bool is_ours = start.find(metadata_member) == 30 && (start[6] & 8) == 0 &&
                       start.find(extra_member) != std::string::npos;
  return ZIP_RDONLY | (is_ours ? ZIP_CHECKCONS : 0);
}

std::vector<std::string> names_in(zip_t* archive) {
  std::vector<std::string> names;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    if (const char* name = zip_get_name(archive, i, 0)) names.emplace_back(name);
  }
  return names;
}

// A tool that was given a folder puts its name in front of each member's.
std::string folder_of_model(zip_t* archive) {
  std::vector<std::string> folders;
  for (const std::string& name : names_in(archive)) {
    const std::size_t start = name.find_last_of("/\\") + 1;
    if (name == config_member) return "";
    if (name.substr(start) == config_member) folders.push_back(name.substr(0, start));
  }
  return folders.size() == 1 ? folders[0] : "";
}

}  // namespace

struct OpenArchive {
  explicit OpenArchive(const SharedBytes& bytes)
      : source(bytes),
        zip(open_on(source, flags_for(*bytes)), zip_discard),
        folder(folder_of_model(zip.get())) {}

  ZipSource source;
  std::unique_ptr<zip_t, decltype(&zip_discard)> zip;
  std::string folder;
};

namespace {

// With ZIP_FL_COMPRESSED, the bytes as they stand in the archive, in any order. Otherwise only
// `unpack` works.
class MemberFile final : public Bytes {
 public:
  MemberFile(std::shared_ptr<OpenArchive> archive, const zip_stat_t& status, zip_flags_t flags)
      : archive_(std::move(archive)),
        status_(status),
        file_(zip_fopen_index(archive_->zip.get(), status.index, flags), zip_fclose) {
    if (file_ == nullptr) archive_->source.rethrow();
    require(file_ != nullptr, "{}", zip_strerror(archive_->zip.get()));
  }

  Index size() const override { return static_cast<Index>(status_.comp_size); }

  void read(Index offset, std::span<char> target) const override {
    check(zip_fseek(file_.get(), offset, SEEK_SET) == 0);
    check(zip_fread(file_.get(), target.data(), target.size()) == std::ssize(target));
  }

  // Passes on what arrives, since the declared size may be false. The checksum is verified only by
  // a read past the end.
  void unpack(const std::function<void(std::string_view)>& take) const {
    std::string part(std::min<zip_uint64_t>(status_.size, part_bytes) + 1, '\0');
    zip_uint64_t total = 0;
    while (total <= status_.size) {
      const zip_int64_t count = zip_fread(file_.get(), part.data(), part.size());
      check(count >= 0);
      if (count == 0) break;
      take(std::string_view(part).substr(0, count));
      total += count;
    }
    require(total == status_.size, "its size is not the declared one");
  }

 private:
  void check(bool succeeded) const {
    if (succeeded) return;
    archive_->source.rethrow();
    fail("{}", zip_file_strerror(file_.get()));
  }

  std::shared_ptr<OpenArchive> archive_;
  zip_stat_t status_;
  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

SharedBytes verified(const std::shared_ptr<OpenArchive>& archive, const zip_stat_t& status) {
  const MemberFile in_order(archive, status, 0);
  const auto as_stored = [&] {
    return std::make_shared<MemberFile>(archive, status, ZIP_FL_COMPRESSED);
  };
  if (status.comp_method == ZIP_CM_DEFLATE)
    return inflated_bytes(as_stored(), static_cast<Index>(status.size), status.crc);
  if (status.comp_method == ZIP_CM_STORE) {
    in_order.unpack([](std::string_view) {});
    return as_stored();
  }
  // No other method can start in the middle.
  std::string whole;
  in_order.unpack([&](std::string_view part) { whole += part; });
  return owned_bytes(std::move(whole));
}

}  // namespace

Archive::Archive(const SharedBytes& bytes) : archive_(std::make_shared<OpenArchive>(bytes)) {}

std::vector<std::string> Archive::member_names() const { return names_in(archive_->zip.get()); }

SharedBytes Archive::open(const char* name, Index limit, std::string_view limit_name) const {
  zip_stat_t status;
  if (zip_stat(archive_->zip.get(), (archive_->folder + name).c_str(), 0, &status) != 0)
    return nullptr;
  require(limit >= 0 && status.size <= static_cast<zip_uint64_t>(limit),
          "{} has {} bytes, more than the limit {} = {}", name, status.size, limit_name, limit);
  return in_context(fmt::format("{} is damaged or cannot be unpacked", name),
                    [&] { return verified(archive_, status); });
}

Index write_archive(const std::vector<ArchiveMember>& members, const WriteAt& write) {
  constexpr std::time_t fixed_date = 946'728'000;  // 1 January 2000.
  const ZipSource target(borrowed_bytes({}), write);
  std::deque<ZipSource> sources;
  std::unique_ptr<zip_t, decltype(&zip_discard)> archive(open_on(target, ZIP_TRUNCATE),
                                                         zip_discard);
  const auto check = [&](bool succeeded) {
    if (succeeded) return;
    target.rethrow();
    fail("cannot make a zip archive ({})", zip_strerror(archive.get()));
  };
  for (const ArchiveMember& member : members) {
    zip_source_t* source = sources.emplace_back(member.bytes).get();
    const zip_int64_t index = zip_file_add(archive.get(), member.name, source, 0);
    check(index >= 0);
    zip_source_keep(source);
    check(zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0 &&
          zip_file_set_mtime(archive.get(), index, fixed_date, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  [[maybe_unused]] const zip_t* freed_by_closing = archive.release();
  target.rethrow();  // libzip does not look at the result of every write.
  return target.written_bytes();
}

}  // namespace switchyard::detail
