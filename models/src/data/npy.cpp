// xtensor's reader accepts a file cut short, and lacks float16, big-endian data and version 3.
#include "data/npy.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <switchyard/datasets.hpp>
#include <utility>

#include "core/elements.hpp"
#include "core/texts.hpp"
#include "data/reading.hpp"

namespace switchyard {
namespace {

using namespace detail;

constexpr std::string_view magic = "\x93NUMPY";
constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

struct Contents {
  std::string dtype;  // Such as "f4".
  bool is_swapped = false;
  bool is_fortran = false;
  Dims shape;
  const Bytes& file;
  Index data_offset = 0;
  ByteLimit for_texts;
};

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The rest of the header, a Python dict, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  require(colon != std::string_view::npos, "has no {} in its header", key);
  return without_leading(header.substr(colon + 1), " ");
}

Dims parse_shape(std::string_view text) {
  require(text.starts_with('('), "has a damaged shape in its header");
  Dims shape;
  for (text = without_leading(text.substr(1), " "); !text.starts_with(')');) {
    Index size = -1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), size).ptr;
    require(size >= 0, "has a damaged shape in its header");
    shape.push_back(size);
    text = without_leading(text.substr(end - text.data()), "L, ");  // Python 2 wrote "3L".
  }
  check_bounded(shape);
  return shape;
}

Contents parse(const Bytes& file, const DataLimits& limits) {
  require(!file.starts_with("PK"),
          "is a zip archive, as numpy.savez writes; read it as a .npz file");
  require(file.starts_with(magic), "is not a .npy file");
  require(file.size() >= 12, "is cut short in its header");
  const std::string lead = file.part(0, 12);
  const auto byte = [&](std::size_t i) { return Index{static_cast<std::uint8_t>(lead[i])}; };
  const Index version = byte(6);
  require(version >= 1 && version <= 3, "has the unknown format version {}", version);
  const Index start = version == 1 ? 10 : 12;
  const Index length =
      byte(8) | byte(9) << 8 | (version == 1 ? 0 : byte(10) << 16 | byte(11) << 24);
  constexpr Index longest_header = Index{1} << 20;
  require(length <= longest_header, "has a damaged header, of {} bytes", length);
  require(length <= file.size() - start, "is cut short in its header");
  const std::string header = file.part(start, length);

  const std::string_view descr = value_of(header, "descr");
  require(!descr.starts_with('['), "holds records with named fields, not a plain array");
  const std::size_t end = descr.find_first_of("'\"", 1);
  require(end != std::string_view::npos && end >= 2 &&
              std::string_view("<>|=").find(descr[1]) != std::string_view::npos,
          "has a damaged dtype in its header");
  const std::string_view order = value_of(header, "fortran_order");
  require(order.starts_with("True") || order.starts_with("False"),
          "has a damaged fortran_order in its header");
  return {.dtype = std::string(descr.substr(2, end - 2)),
          .is_swapped = descr[1] == (native_order == '<' ? '>' : '<'),
          .is_fortran = order.starts_with("True"),
          .shape = parse_shape(value_of(header, "shape")),
          .file = file,
          .data_offset = start + length,
          .for_texts = unpacked_limit(limits)};
}

float from_half(std::uint16_t bits) {
  using Limits = std::numeric_limits<float>;
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 0    ? std::ldexp(fraction, -24)
                     : exponent != 31 ? std::ldexp(fraction + 1024, exponent - 25)
                     : fraction == 0  ? Limits::infinity()
                                      : Limits::quiet_NaN();
  return bits >> 15 != 0 ? -size : size;
}

std::int64_t from_unsigned(std::uint64_t value) {
  require(std::in_range<std::int64_t>(value), "holds {}, which is beyond int64", value);
  return static_cast<std::int64_t>(value);
}

// The row-major position of each element, in the order of the file.
class Positions {
 public:
  explicit Positions(const Contents& contents)
      : shape_(contents.is_fortran ? contents.shape : Dims{contents.shape.size()}),
        strides_(shape_.strides()),
        index_(Dims::filled(shape_.rank(), 0)) {}

  Index next() {
    const Index current = position_;
    for (int axis = 0; axis < shape_.rank(); ++axis) {
      position_ += strides_[axis];
      if (++index_[axis] < shape_[axis]) break;
      position_ -= std::exchange(index_[axis], 0) * strides_[axis];
    }
    return current;
  }

 private:
  Dims shape_, strides_, index_;
  Index position_ = 0;
};

void check_length(const Contents& contents, Index width) {
  const Index expected = contents.shape.size() * width;
  const Index found = contents.file.size() - contents.data_offset;
  require(found >= expected, "is cut short: shape {} needs {} bytes, but there are {}",
          contents.shape, expected, found);
  require(found == expected, "has more data than its shape {} needs", contents.shape);
}

template <class T, class Widen>
Array decode(const Contents& contents, const Widen& widen) {
  check_length(contents, sizeof(T));
  using Target = decltype(widen(T{}));
  Array array = Array::zeros(contents.shape.to_shape(), dtype_of<Target>);
  const std::span<Target> values = array.mutable_values<Target>();
  const Bytes& file = contents.file;
  if (std::same_as<T, Target> && !contents.is_swapped && !contents.is_fortran) {
    file.read(contents.data_offset,
              {static_cast<char*>(array.mutable_data()), values.size_bytes()});
    return array;
  }
  Positions positions(contents);
  for (Index offset = contents.data_offset; offset < file.size(); offset += part_bytes) {
    const std::string part = file.part(offset, part_bytes);
    for (std::size_t i = 0; i < part.size(); i += sizeof(T)) {
      std::array<char, sizeof(T)> bytes;
      std::memcpy(bytes.data(), part.data() + i, sizeof(T));
      if (contents.is_swapped) std::ranges::reverse(bytes);
      values[positions.next()] = widen(std::bit_cast<T>(bytes));
    }
  }
  return array;
}

template <class T>
Array decode(const Contents& contents) {
  return decode<T>(contents, [](T value) { return Stored<T>{value}; });
}

std::string from_utf32(std::string bytes, bool is_swapped) try {
  for (auto unit = bytes.begin(); is_swapped && unit != bytes.end(); unit += 4)
    std::reverse(unit, unit + 4);
  std::u32string wide(bytes.size() / 4, 0);
  std::memcpy(wide.data(), bytes.data(), bytes.size());
  const std::u8string text = std::filesystem::path(wide).u8string();
  return {text.begin(), text.end()};
} catch (const std::filesystem::filesystem_error&) {
  fail("holds a text that is not Unicode");
}

Array decode_texts(const Contents& contents) {
  const std::string& dtype = contents.dtype;
  const char* const end = dtype.data() + dtype.size();
  int length = 0;
  require(std::from_chars(dtype.data() + 1, end, length).ptr == end && length > 0,
          "has a damaged dtype in its header");
  const Index width = Index{length} * (dtype[0] == 'U' ? 4 : 1);
  check_bounded(contents.shape.followed_by({width}));
  check_length(contents, width);
  contents.for_texts.check("the list of its texts",
                           contents.shape.size() * Index{sizeof(std::string)});
  std::vector<std::string> texts(contents.shape.size());
  Positions positions(contents);
  for (Index offset = contents.data_offset; offset < contents.file.size(); offset += width) {
    std::string bytes = contents.file.part(offset, width);
    if (dtype[0] == 'U') bytes = from_utf32(std::move(bytes), contents.is_swapped);
    texts[positions.next()] = without_padding(bytes);
  }
  return Array::from(texts, contents.shape.to_shape());
}

Array decode(const Contents& contents) {
  const std::string_view dtype = contents.dtype;
  if (dtype.starts_with('U') || dtype.starts_with('S')) return decode_texts(contents);
  if (dtype == "b1") return decode<std::uint8_t>(contents, [](std::uint8_t x) { return x != 0; });
  if (dtype == "i1") return decode<std::int8_t>(contents);
  if (dtype == "i2") return decode<std::int16_t>(contents);
  if (dtype == "i4") return decode<std::int32_t>(contents);
  if (dtype == "i8") return decode<std::int64_t>(contents);
  if (dtype == "u1") return decode<std::uint8_t>(contents);
  if (dtype == "u2") return decode<std::uint16_t>(contents);
  if (dtype == "u4") return decode<std::uint32_t>(contents);
  if (dtype == "u8") return decode<std::uint64_t>(contents, from_unsigned);
  if (dtype == "f2") return decode<std::uint16_t>(contents, from_half);
  if (dtype == "f4") return decode<float>(contents);
  if (dtype == "f8") return decode<double>(contents);
  const char* kind = dtype.starts_with('O')   ? " (Python objects; for texts, use astype(str))"
                     : dtype.starts_with('c') ? " (complex numbers)"
                                              : "";
  fail(
      "has the dtype \"{}\"{}; only texts, booleans, integers and reals of up to 64 bits can be "
      "read",
      dtype, kind);
}

}  // namespace

Array detail::decode_npy(const Bytes& file, const DataLimits& limits) {
  return decode(parse(file, limits));
}

Array read_npy(const std::filesystem::path& path, const DataLimits& limits) {
  const SharedBytes file = open_data(path, limits);
  return reading(path.string(), [&] { return decode_npy(*file, limits); });
}

void write_npy(const std::filesystem::path& path, const Array& array) {
  const DType dtype = array.dtype();
  const char kind = is_real(dtype) ? 'f' : dtype == boolean ? 'b' : dtype == uint8 ? 'u' : 'i';
  std::string descr =
      fmt::format("{}{}{}", size_of(dtype) == 1 ? '|' : native_order, kind, size_of(dtype));
  Dims shape(array.shape());
  if (array.holds_texts() && shape.rank() > 0) {
    descr = fmt::format("|S{}", shape.back());
    shape = shape.without(shape.rank() - 1);
  }
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': {}, }}",
                                   descr, shape.to_shape());
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  constexpr Index preamble = 10;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble, ' ');
  header.back() = '\n';
  std::string lead(magic);
  lead += {1, 0, static_cast<char>(header.size() & 255), static_cast<char>(header.size() >> 8)};
  OutputFile file(path);
  file.append(lead + header);
  file.append({static_cast<const char*>(array.data()), array.size() * size_of(dtype)});
  file.commit();
}

}  // namespace switchyard
