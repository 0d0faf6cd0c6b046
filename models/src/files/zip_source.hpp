#pragma once
// How libzip reaches our bytes.

#include <zip.h>

#include "files/archive.hpp"

namespace switchyard::detail {

class ZipSource {
 public:
  // With `write`, an archive that is opened on this source is written there when it is closed.
  explicit ZipSource(SharedBytes bytes, WriteAt write = {});
  ~ZipSource();
  ZipSource(const ZipSource&) = delete;
  ZipSource& operator=(const ZipSource&) = delete;

  // Must outlive whatever in libzip takes it.
  zip_source_t* get() const { return source_; }
  Index written_bytes() const { return written_; }
  // An exception cannot pass through libzip, which sees only a failure. This throws it after all.
  void rethrow() const;

 private:
  zip_int64_t perform(zip_source_cmd_t command, void* data, zip_uint64_t length);
  zip_int64_t seek(Index& position, Index size, void* arguments, zip_uint64_t length);

  SharedBytes bytes_;
  WriteAt write_;
  Index read_position_ = 0, write_position_ = 0, written_ = 0;
  zip_error_t error_{};
  std::exception_ptr exception_;
  zip_source_t* source_ = nullptr;
};

}  // namespace switchyard::detail
