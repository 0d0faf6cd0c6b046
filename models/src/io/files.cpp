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

bool write_all(const Descriptor& file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file.number(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return true;
}

// Makes a rename durable. Some file systems cannot, and the file is whole either way.
void sync_folder_of(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const Descriptor file(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (file.is_open()) ::fsync(file.number());
}

}  // namespace

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  struct stat earlier {};
  const bool exists = ::stat(path.c_str(), &earlier) == 0;
  if (exists && !S_ISREG(earlier.st_mode)) {
    const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC));
    check(file.is_open() && write_all(file, bytes), "write", path);
    return;
  }
  // A symbolic link stays, and its target is replaced.
  std::error_code unresolved;
  std::filesystem::path target = std::filesystem::canonical(path, unresolved);
  if (unresolved) target = path;

  static std::atomic<unsigned> count{0};
  std::filesystem::path temporary = target;
  int number = -1;
  do {
    temporary.replace_filename(fmt::format(".switchyard-{}-{}.tmp", ::getpid(), count++));
    number = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (number < 0 && errno == EEXIST);
  check(number >= 0, "write", path);
  const Descriptor file(number);
  if (exists) ::fchmod(number, earlier.st_mode & 0777U);
  if (!write_all(file, bytes) || ::fsync(number) != 0 ||
      ::rename(temporary.c_str(), target.c_str()) != 0) {
    const int cause = errno;
    ::unlink(temporary.c_str());
    errno = cause;
    check(false, "write", path);
  }
  sync_folder_of(target);
}

std::string read_file(const std::filesystem::path& path, std::size_t max_bytes) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status {};
  check(file.is_open() && ::fstat(file.number(), &status) == 0, "read", path);
  const auto check_size = [&](std::size_t size) {
    require(size <= max_bytes, "{} is larger than the limit of {} bytes", path.string(), max_bytes);
  };
  check_size(status.st_size);
  // One spare byte shows the end of a regular file. A pipe has no size, and grows the buffer.
  std::string bytes(status.st_size + 1, '\0');
  std::size_t filled = 0;
  while (true) {
    if (filled == bytes.size()) bytes.resize(2 * filled + 4096);
    const ssize_t count = ::read(file.number(), bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    check(count > 0 || errno == EINTR, "read", path);
    if (count > 0) filled += count;
    check_size(filled);
  }
  bytes.resize(filled);
  return bytes;
}

}  // namespace switchyard::detail
