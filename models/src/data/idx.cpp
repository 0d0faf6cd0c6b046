#include <zlib.h>

#include <bit>
#include <cerrno>
#include <cstring>
#include <switchyard/datasets.hpp>

#include "core/elements.hpp"
#include "data/reading.hpp"

namespace switchyard {
namespace {

using namespace detail;

// zlib reads plain files too.
class GzipReader {
 public:
  GzipReader(const std::filesystem::path& path, const DataLimits& limits)
      : file_(gzopen(path.c_str(), "rb"), gzclose), limit_(unpacked_limit(limits)) {
    if (!file_) fail("cannot be opened: {}", std::strerror(errno));
    std::error_code is_no_file;
    const auto size = static_cast<Index>(std::filesystem::file_size(path, is_no_file));
    if (is_no_file) return;
    data_limit(limits).check("it", size);
    if (gzdirect(file_.get()) != 0) limit_ = data_limit(limits);
  }

  const ByteLimit& limit() const { return limit_; }

  // Fills `target`, unless the file ends first. Gives the count of bytes.
  Index read(std::span<char> target) {
    const int got = gzread(file_.get(), target.data(), static_cast<unsigned>(target.size()));
    int status = Z_OK;
    const char* message = gzerror(file_.get(), &status);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    require(got >= 0 && status == Z_OK, "is damaged: {}", message);
    return got;
  }

  std::optional<std::array<std::uint8_t, 4>> read_word() {
    std::array<char, 4> word{};
    if (read(word) < 4) return std::nullopt;
    return std::bit_cast<std::array<std::uint8_t, 4>>(word);
  }

 private:
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  ByteLimit limit_;
};

template <class T>
Array decode_idx(GzipReader& reader, const Shape& shape) {
  const Index expected = shape.size() * static_cast<Index>(sizeof(T));
  reader.limit().check(fmt::format("its shape {}", shape), expected);
  // Memory grows with what the file holds, not with what its header claims.
  Index left = expected;
  const auto fill = [&](std::span<char> room) {
    const Index count = reader.read(room.first(std::min(std::ssize(room), left)));
    left -= count;
    return count;
  };
  const SharedBytes bytes = gathered_bytes(fill, "it", reader.limit());
  require(left == 0, "is cut short: shape {} needs {} bytes, but there are {}", shape, expected,
          bytes->size());
  std::array<char, 1> beyond{};
  require(reader.read(beyond) == 0, "has more data than its shape {} needs", shape);

  Array array = Array::zeros(shape, dtype_of<Stored<T>>);
  Stored<T>* element = array.mutable_values<Stored<T>>().data();
  for (Index offset = 0; offset < expected; offset += part_bytes) {
    std::string part = bytes->part(offset, part_bytes);
    for (char* next = part.data(); next != part.data() + part.size(); next += sizeof(T)) {
      if constexpr (std::endian::native == std::endian::little)
        std::reverse(next, next + sizeof(T));
      T value;
      std::memcpy(&value, next, sizeof(T));
      *element++ = Stored<T>{value};
    }
  }
  return array;
}

Array read(GzipReader reader) {
  const auto magic = reader.read_word();
  if (!magic || (*magic)[0] != 0 || (*magic)[1] != 0) fail("is not an IDX file");
  Shape shape;
  for (int axis = 0; axis < (*magic)[3]; ++axis) {
    const auto size = reader.read_word();
    if (!size) fail("is cut short in its header");
    shape.push_back(Index{(*size)[0]} << 24 | (*size)[1] << 16 | (*size)[2] << 8 | (*size)[3]);
  }
  switch ((*magic)[2]) {
    case 0x08: return decode_idx<std::uint8_t>(reader, shape);
    case 0x09: return decode_idx<std::int8_t>(reader, shape);
    case 0x0B: return decode_idx<std::int16_t>(reader, shape);
    case 0x0C: return decode_idx<std::int32_t>(reader, shape);
    case 0x0D: return decode_idx<float>(reader, shape);
    case 0x0E: return decode_idx<double>(reader, shape);
    default: fail("has the unknown element type {}", (*magic)[2]);
  }
}

}  // namespace

Array read_idx(const std::filesystem::path& path, const DataLimits& limits) {
  return reading(path.string(), [&] { return read(GzipReader(path, limits)); });
}

}  // namespace switchyard
