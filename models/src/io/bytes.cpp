#include "io/bytes.hpp"

#include <algorithm>
#include <vector>

#include "core/fail.hpp"

namespace switchyard::detail {
namespace {

template <class Text>
class BytesInMemory final : public Bytes {
 public:
  explicit BytesInMemory(Text bytes) : bytes_(std::move(bytes)) {}

  Index size() const override { return std::ssize(bytes_); }
  void read(Index offset, std::span<char> target) const override {
    bytes_.copy(target.data(), target.size(), offset);
  }

 private:
  Text bytes_;
};

// It grows without moving, so it never holds its bytes twice.
class BytesInParts final : public Bytes {
 public:
  Index size() const override { return size_; }
  void read(Index offset, std::span<char> target) const override {
    while (!target.empty()) {
      const std::size_t count =
          parts_[offset / part_bytes].copy(target.data(), target.size(), offset % part_bytes);
      target = target.subspan(count);
      offset += static_cast<Index>(count);
    }
  }

  std::span<char> room() {
    if (size_ == std::ssize(parts_) * part_bytes) parts_.emplace_back(part_bytes, '\0');
    return std::span(parts_.back()).subspan(size_ % part_bytes);
  }
  void grow(Index count) { size_ += count; }

 private:
  std::vector<std::string> parts_;
  Index size_ = 0;
};

}  // namespace

std::string Bytes::part(Index offset, Index count) const {
  std::string bytes(std::max<Index>(std::min(count, size() - offset), 0), '\0');
  if (!bytes.empty()) read(offset, bytes);
  return bytes;
}

SharedBytes owned_bytes(std::string bytes) {
  return std::make_shared<BytesInMemory<std::string>>(std::move(bytes));
}

SharedBytes borrowed_bytes(std::string_view bytes) {
  return std::make_shared<BytesInMemory<std::string_view>>(bytes);
}

void ByteLimit::check(std::string_view subject, Index count) const {
  require(count <= bytes, "{} has {} bytes, more than the limit {} = {}", subject, count, name,
          bytes);
}

SharedBytes gathered_bytes(const std::function<Index(std::span<char>)>& fill,
                           std::string_view subject, const ByteLimit& limit) {
  const auto bytes = std::make_shared<BytesInParts>();
  while (const Index count = fill(bytes->room())) {
    bytes->grow(count);
    require(bytes->size() <= limit.bytes, "{} is larger than the limit {} = {}", subject,
            limit.name, limit.bytes);
  }
  return bytes;
}

}  // namespace switchyard::detail
