#include "files/zip_source.hpp"

#include <algorithm>

namespace switchyard::detail {

ZipSource::ZipSource(SharedBytes bytes, WriteAt write)
    : bytes_(std::move(bytes)), write_(std::move(write)) {
  zip_error_init(&error_);
  const zip_source_callback callback = [](void* self, void* data, zip_uint64_t length,
                                          zip_source_cmd_t command) -> zip_int64_t {
    auto& source = *static_cast<ZipSource*>(self);
    try {
      return source.perform(command, data, length);
    } catch (...) {
      source.exception_ = std::current_exception();
      zip_error_set(&source.error_, ZIP_ER_INTERNAL, 0);
      return -1;
    }
  };
  source_ = zip_source_function_create(callback, this, nullptr);
  require(source_ != nullptr, "there is no memory for a zip archive");
}

ZipSource::~ZipSource() {
  zip_source_free(source_);
  zip_error_fini(&error_);
}

void ZipSource::rethrow() const {
  if (exception_) std::rethrow_exception(exception_);
}

zip_int64_t ZipSource::seek(Index& position, Index size, void* arguments, zip_uint64_t length) {
  const zip_int64_t target =
      zip_source_seek_compute_offset(position, size, arguments, length, &error_);
  if (target < 0) return -1;
  position = target;
  return 0;
}

zip_int64_t ZipSource::perform(zip_source_cmd_t command, void* data, zip_uint64_t length) {
  switch (command) {
    case ZIP_SOURCE_SUPPORTS:
      return write_ ? ZIP_SOURCE_SUPPORTS_WRITABLE : ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_ERROR: return zip_error_to_data(&error_, data, length);
    case ZIP_SOURCE_STAT: {
      auto* status = static_cast<zip_stat_t*>(data);
      status->size = bytes_->size();
      status->valid |= ZIP_STAT_SIZE;
      return sizeof(zip_stat_t);
    }
    case ZIP_SOURCE_OPEN: read_position_ = 0; return 0;
    case ZIP_SOURCE_READ: {
      const std::size_t count = std::min<zip_uint64_t>(length, bytes_->size() - read_position_);
      bytes_->read(read_position_, {static_cast<char*>(data), count});
      read_position_ += static_cast<Index>(count);
      return static_cast<zip_int64_t>(count);
    }
    case ZIP_SOURCE_SEEK: return seek(read_position_, bytes_->size(), data, length);
    case ZIP_SOURCE_TELL: return read_position_;
    case ZIP_SOURCE_WRITE:
      write_(write_position_, {static_cast<const char*>(data), length});
      write_position_ += static_cast<Index>(length);
      written_ = std::max(written_, write_position_);
      return static_cast<zip_int64_t>(length);
    case ZIP_SOURCE_SEEK_WRITE: return seek(write_position_, written_, data, length);
    case ZIP_SOURCE_TELL_WRITE: return write_position_;
    default:  // Closing, committing and undoing are up to the owner.
      return 0;
  }
}

}  // namespace switchyard::detail
