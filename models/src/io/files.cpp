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

std::filesystem::path folder_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder_of(const std::filesystem::path& path) {
  const Descriptor file(::open(folder_of(path).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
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

  SharedBytes read_to_end(const ByteLimit& limit) const {
    const auto fill = [&](std::span<char> target) -> Index {
      while (true) {
        const ssize_t count = ::read(file_.number(), target.data(), target.size());
        check(count >= 0 || errno == EINTR, "read", path_);
        if (count >= 0) return count;
      }
    };
    return gathered_bytes(fill, path_.string(), limit);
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

// Where a chain of symbolic links ends, whether or not anything is there.
struct Destination {
  explicit Destination(const std::filesystem::path& start) : path(start) {
    constexpr int most_links = 40;
    std::error_code no_link;
    for (int links = 0; std::filesystem::is_symlink(path, no_link); ++links) {
      require(links < most_links, "cannot write {}: its symbolic links form a loop",
              start.string());
      if (std::filesystem::equivalent(folder_of(path), "/proc/self/fd", no_link)) {
        own_descriptor = std::stoi(path.filename().string());
        break;
      }
      path = folder_of(path) / std::filesystem::read_symlink(path, no_link);
    }
    exists = ::stat(start.c_str(), &status) == 0;
  }

  bool is_direct() const { return own_descriptor >= 0 || (exists && !S_ISREG(status.st_mode)); }

  // A rename would replace a read-only file, and root could write to one.
  void check_permission(const std::filesystem::path& name) const {
    if (own_descriptor >= 0) {
      require((::fcntl(own_descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY,
              "cannot write {}: it is open only for reading", name.string());
    } else if (exists) {
      require(!S_ISDIR(status.st_mode), "cannot write {}: it is a folder", name.string());
      require((status.st_mode & 0222U) != 0, "cannot write {}: it is read-only", name.string());
      check(::faccessat(AT_FDCWD, name.c_str(), W_OK, AT_EACCESS) == 0, "write", name);
    }
    if (is_direct()) return;
    struct stat folder {};
    require(::stat(folder_of(path).c_str(), &folder) == 0 || errno != ENOENT,
            "cannot write {}: its folder does not exist", name.string());
    const uid_t user = ::geteuid();
    require(!exists || (folder.st_mode & S_ISVTX) == 0 || user == 0 || user == status.st_uid ||
                user == folder.st_uid,
            "cannot write {}: in its folder, only its owner may replace it", name.string());
  }

  std::filesystem::path path;
  int own_descriptor = -1;
  bool exists = false;
  struct stat status {};
};

// Only root may give a file away, but others may keep its group.
void keep_owner_and_mode(int descriptor, const struct stat& earlier) {
  for (const uid_t owner : {earlier.st_uid, static_cast<uid_t>(-1)}) {
    if (::fchown(descriptor, owner, earlier.st_gid) == 0) break;
  }
  ::fchmod(descriptor, earlier.st_mode & 0777U);
}

}  // namespace

std::string extension_of(const std::filesystem::path& path) {
  std::string extension = path.extension().string();
  for (char& c : extension) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return extension;
}

SharedBytes open_file(const std::filesystem::path& path, const ByteLimit& for_pipes) {
  const auto file = std::make_shared<InputFile>(path);
  return file->has_size() ? file : file->read_to_end(for_pipes);
}

bool is_written_directly(const std::filesystem::path& path) {
  return Destination(path).is_direct();
}

void check_writable(const std::filesystem::path& path) {
  const Destination destination(path);
  // Opening a named pipe would wait for its reader, and closing it would end the reading.
  if (destination.is_direct()) return destination.check_permission(path);
  const OutputFile abandoned(path);
}

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  const Destination destination(path_);
  destination.check_permission(path_);
  if (destination.is_direct()) {
    // Opening it anew would lose its position, and what it holds already is not ours to seek in.
    const bool is_open = destination.own_descriptor >= 0;
    descriptor_ = is_open ? ::fcntl(destination.own_descriptor, F_DUPFD_CLOEXEC, 0)
                          : ::open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    check(descriptor_ >= 0, "write", path_);
    can_seek_ = !is_open && ::lseek(descriptor_, 0, SEEK_CUR) >= 0;
    return;
  }
  target_ = destination.path;
  open_temporary();
  if (destination.exists) keep_owner_and_mode(descriptor_, destination.status);
}

OutputFile::~OutputFile() {
  ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::open_temporary() {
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
