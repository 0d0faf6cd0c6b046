#include <zlib.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <switchyard/datasets.hpp>

#include "core/elements.hpp"

namespace switchyard {
namespace {

using namespace detail;

// zlib reads plain files too.
class GzipReader {
 public:
  explicit GzipReader(const std::filesystem::path& path)
      : file_(gzopen(path.c_str(), "rb"), gzclose) {
    if (!file_) fail("cannot be opened: {}", std::strerror(errno));
  }

  // Up to `count` bytes. Memory grows with what the file holds, not with what its header claims.
  std::vector<std::uint8_t> read(Index count) {
    constexpr Index piece = 1 << 20;
    std::vector<std::uint8_t> bytes;
    for (Index done = 0; done < count && done == std::ssize(bytes); done += piece) {
      bytes.resize(std::min(count, done + piece));
      const int got =
          gzread(file_.get(), bytes.data() + done, static_cast<unsigned>(bytes.size() - done));
      int status = Z_OK;
      const char* message = gzerror(file_.get(), &status);
      require(got >= 0 && status == Z_OK, "is damaged: {}", message);
      bytes.resize(done + got);
    }
    return bytes;
  }

 private:
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

template <class T>
Array decode_idx(GzipReader& reader, const Shape& shape) {
  const Index expected = shape.size() * static_cast<Index>(sizeof(T));
  std::vector<std::uint8_t> bytes = reader.read(expected + 1);
  require(std::ssize(bytes) >= expected, "is cut short: shape {} needs {} bytes, but there are {}",
          shape, expected, bytes.size());
  require(std::ssize(bytes) == expected, "has more data than its shape {} needs", shape);
  Array array = Array::zeros(shape, dtype_of<Stored<T>>);
  std::uint8_t* next = bytes.data();
  for (auto& element : array.mutable_values<Stored<T>>()) {
    if constexpr (std::endian::native == std::endian::little) std::reverse(next, next + sizeof(T));
    T value;
    std::memcpy(&value, next, sizeof(T));
    element = Stored<T>{value};
    next += sizeof(T);
  }
  return array;
}

Array read(GzipReader reader) {
  const std::vector<std::uint8_t> magic = reader.read(4);
  require(magic.size() == 4 && magic[0] == 0 && magic[1] == 0, "is not an IDX file");
  Shape shape;
  for (int axis = 0; axis < magic[3]; ++axis) {
    const std::vector<std::uint8_t> size = reader.read(4);
    require(size.size() == 4, "is cut short in its header");
    shape.push_back(Index{size[0]} << 24 | size[1] << 16 | size[2] << 8 | size[3]);
  }
  switch (magic[2]) {
    case 0x08: return decode_idx<std::uint8_t>(reader, shape);
    case 0x09: return decode_idx<std::int8_t>(reader, shape);
    case 0x0B: return decode_idx<std::int16_t>(reader, shape);
    case 0x0C: return decode_idx<std::int32_t>(reader, shape);
    case 0x0D: return decode_idx<float>(reader, shape);
    case 0x0E: return decode_idx<double>(reader, shape);
    default: fail("has the unknown element type {}", magic[2]);
  }
}

}  // namespace

Array read_idx(const std::filesystem::path& path) {
  return in_context(path.string(), [&] { return read(GzipReader(path)); });
}

}  // namespace switchyard
