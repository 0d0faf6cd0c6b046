#include "reports/graphviz.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

// Unlike a pipe, it takes any amount while the other side is busy.
class ScratchFile {
 public:
  explicit ScratchFile(std::string_view text = "") : file_(std::tmpfile(), std::fclose) {
    require(file_ != nullptr &&
                std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() &&
                std::fseek(file_.get(), 0, SEEK_SET) == 0,
            "there is no room for a temporary file");
  }

  int descriptor() const { return fileno(file_.get()); }
  std::string text() const {
    std::string text(std::max<off_t>(::lseek(descriptor(), 0, SEEK_END), 0), '\0');
    require(::pread(descriptor(), text.data(), text.size(), 0) == std::ssize(text),
            "a temporary file cannot be read");
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace

std::optional<std::string> image_of(std::string_view dot, std::string_view extension) {
  constexpr std::array<std::string_view, 12> images{".svg",  ".png", ".pdf", ".jpg",
                                                    ".jpeg", ".gif", ".bmp", ".tif",
                                                    ".tiff", ".eps", ".ps",  ".webp"};
  if (std::ranges::find(images, extension) == images.end()) return std::nullopt;

  const ScratchFile input(dot), output, complaints;
  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, complaints.descriptor(), STDERR_FILENO);
  std::string program = "dot", format = fmt::format("-T{}", extension.substr(1));
  const std::array<char*, 3> words{program.data(), format.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawnp(&child, program.c_str(), &streams, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&streams);
  require(
      error != ENOENT,
      "an image needs Graphviz's dot, which is missing; install graphviz, or write a .dot file");
  require(error == 0, "Graphviz's dot cannot be run: {}", std::generic_category().message(error));

  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  std::string image = output.text();
  const std::string reason = complaints.text();
  require(status == 0 && !image.empty(), "Graphviz's dot failed: {}",
          reason.substr(0, reason.find('\n')));
  return image;
}

}  // namespace switchyard::detail
