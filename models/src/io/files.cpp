#include "io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor() {
    if (is_open()) ::close(number_);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  bool is_open() const { return number_ >= 0; }
  int number() const { return number_; }

 private:
  int number_;
};

void check(bool succeeded, std::string_view action, const std::filesystem::path& path) {
  if (succeeded) return;
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), reason);
}

// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder_of(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const Descriptor file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (file.is_open()) ::fsync(file.number());
}

class InputFile final : public Bytes {
 public:
  explicit InputFile(std::filesystem::path path)
      : path_(std::move(path)), file_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    check(file_.is_open() && ::fstat(file_.number(), &opened_) == 0, "read", path_);
  }

  bool has_size() const { return S_ISREG(opened_.st_mode) && size() > 0; }
  Index size() const override { return opened_.st_size; }

  void read(Index offset, std::span<char> target) const override {
    while (!target.empty()) {
      const ssize_t count = ::pread(file_.number(), target.data(), target.size(), offset);
      if (count == 0) break;
      check(count > 0 || errno == EINTR, "read", path_);
      if (count < 0) continue;
      target = target.subspan(count);
      offset += count;
    }
    // Otherwise these might not be the bytes that a checksum has covered.
    require(target.empty() && is_unchanged(), "{} changed while it was being read", path_.string());
  }

  std::string read_to_end(Index max_bytes) const {
    // One spare byte shows the end of a regular file. A pipe has no size, and grows the buffer.
    std::string bytes(has_size() ? size() + 1 : 0, '\0');
    Index filled = 0;
    while (true) {
      if (filled == std::ssize(bytes)) bytes.resize(2 * filled + 4096);
      const ssize_t count = ::read(file_.number(), bytes.data() + filled, bytes.size() - filled);
      if (count == 0) break;
      check(count > 0 || errno == EINTR, "read", path_);
      if (count > 0) filled += count;
      require(filled <= max_bytes, "{} is larger than the limit of {} bytes", path_.string(),
              max_bytes);
    }
    bytes.resize(filled);
    return bytes;
  }

 private:
  bool is_unchanged() const {
    struct stat now {};
    check(::fstat(file_.number(), &now) == 0, "read", path_);
    return now.st_size == opened_.st_size && now.st_mtim.tv_sec == opened_.st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == opened_.st_mtim.tv_nsec;
  }

  std::filesystem::path path_;
  Descriptor file_;
  struct stat opened_ {};
};

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  return InputFile(path).read_to_end(std::numeric_limits<Index>::max());
}

SharedBytes open_file(const std::filesystem::path& path, Index max_bytes) {
  const auto file = std::make_shared<InputFile>(path);
  return file->has_size() ? file : owned_bytes(file->read_to_end(max_bytes));
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  struct stat earlier {};
  const bool exists = ::stat(path_.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0, "write", path_);
    can_seek_ = ::lseek(descriptor_, 0, SEEK_CUR) >= 0;
    return;
  }
  open_temporary();
  if (exists) ::fchmod(descriptor_, earlier.st_mode & 0777U);
}

OutputFile::~OutputFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::open_temporary() {
  // A symbolic link stays, and its target is replaced.
  std::error_code unresolved;
  target_ = std::filesystem::canonical(path_, unresolved);
  if (unresolved) target_ = path_;

  static std::atomic<unsigned> count{0};
  temporary_ = target_;
  do {
    temporary_.replace_filename(fmt::format(".switchyard-{}-{}.tmp", ::getpid(), count++));
    descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  check(descriptor_ >= 0, "write", path_);
}

void OutputFile::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR, "write", path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

void OutputFile::write_at(Index offset, std::string_view bytes) {
  const Index gathered = std::ssize(pending_);
  if (can_seek_ && (offset != pending_offset_ + gathered || gathered >= part_bytes)) {
    flush();
    pending_offset_ = offset;
  }
  const std::size_t first = offset - pending_offset_;
  if (pending_.size() < first) pending_.resize(first);
  pending_.replace(first, bytes.size(), bytes);
}

void OutputFile::flush() {
  if (pending_.empty()) return;
  check(!can_seek_ || ::lseek(descriptor_, pending_offset_, SEEK_SET) >= 0, "write", path_);
  append(pending_);
  pending_.clear();
}

void OutputFile::commit() {
  flush();
  if (temporary_.empty()) return;
  check(::fsync(descriptor_) == 0 && ::rename(temporary_.c_str(), target_.c_str()) == 0, "write",
        path_);
  temporary_.clear();
  sync_folder_of(target_);
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  OutputFile file(path);
  file.append(bytes);
  file.commit();
}

void write_file(const std::filesystem::path& path, const Bytes& bytes) {
  OutputFile file(path);
  for (Index offset = 0; offset < bytes.size(); offset += part_bytes)
    file.append(bytes.part(offset, part_bytes));
  file.commit();
}

}  // namespace switchyard::detail
