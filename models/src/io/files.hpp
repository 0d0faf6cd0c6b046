#pragma once
// Reading and writing files. Errors name the path and the system's reason.

#include <filesystem>
#include <limits>
#include <string>
#include <string_view>

#include "io/bytes.hpp"

namespace switchyard::detail {

// In lower case, with its dot.
std::string extension_of(const std::filesystem::path& path);

// Reads only what is asked for, and throws if the file has been written to since. What has no
// size, such as a pipe, is read at once, up to `for_pipes`.
SharedBytes open_file(const std::filesystem::path& path,
                      const ByteLimit& for_pipes = {std::numeric_limits<Index>::max(), ""});

// A temporary file beside `path`, which `commit` syncs and renames, so that an earlier file stays
// whole whatever happens. It takes that file's permissions, and its owner where it may. A device,
// a pipe or an open descriptor such as /dev/stdout is written directly.
class OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  // Use one of these two. A pipe cannot go back, so it gets nothing from the second until `commit`.
  void append(std::string_view bytes);
  void write_at(Index offset, std::string_view bytes);
  void commit();

 private:
  void open_temporary();
  void flush();

  std::filesystem::path path_, target_, temporary_;
  int descriptor_ = -1;
  bool can_seek_ = true;
  std::string pending_;  // Short writes are gathered.
  Index pending_offset_ = 0;
};

// Whether an OutputFile would write to it directly, so that it cannot be tried without effect.
bool is_written_directly(const std::filesystem::path& path);
// Throws if an OutputFile would be refused. Changes nothing.
void check_writable(const std::filesystem::path& path);

void write_file(const std::filesystem::path& path, std::string_view bytes);
void write_file(const std::filesystem::path& path, const Bytes& bytes);

}  // namespace switchyard::detail
