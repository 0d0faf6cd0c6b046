// Three messages with six fields in all are not worth a dependency on protobuf.
#include "callbacks/event_records.hpp"

#include <bit>

#include "core/elements.hpp"
#include "files/json.hpp"

namespace switchyard::detail {
namespace {

template <class Unsigned>
std::string little_endian(Unsigned value) {
  std::string bytes;
  for (std::size_t i = 0; i < sizeof value; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string varint(std::uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

// A field starts with its number, and in the low three bits the kind of what follows.
std::string integer_field(int number, std::uint64_t value) {
  return varint(8 * number) + varint(value);
}
std::string double_field(int number, double value) {
  return varint(8 * number + 1) + little_endian(std::bit_cast<std::uint64_t>(value));
}
std::string bytes_field(int number, const std::string& bytes) {
  return varint(8 * number + 2) + varint(bytes.size()) + bytes;
}
std::string float_field(int number, double value) {
  float narrow = 0;
  convert(&value, float64, &narrow, float32, 1);
  return varint(8 * number + 5) + little_endian(std::bit_cast<std::uint32_t>(narrow));
}

// CRC-32C, which is not zlib's, rotated and offset as TFRecord wants it.
std::string checksum(const std::string& bytes) {
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<std::uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return little_endian<std::uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string framed(const std::string& event) {
  const std::string length = little_endian<std::uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

// A reader rejects a whole event for one name that is not UTF-8. JSON replaces such bytes.
std::string as_utf8(const std::string& text) { return parse_json(to_json(text), {}).text(); }

}  // namespace

std::string version_record(double time) {
  return framed(double_field(1, time) + bytes_field(3, "brain.Event:2"));
}

std::string scalars_record(double time, std::int64_t step, const Logs& scalars) {
  std::string summary;
  for (const auto& [tag, value] : scalars)
    summary += bytes_field(1, bytes_field(1, as_utf8(tag)) + float_field(2, value));
  return framed(double_field(1, time) + integer_field(2, step) + bytes_field(5, summary));
}

}  // namespace switchyard::detail
