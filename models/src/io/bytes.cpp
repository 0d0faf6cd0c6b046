#include "io/bytes.hpp"

#include <algorithm>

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

}  // namespace switchyard::detail
