#pragma once

#include <map>
#include <switchyard/array.hpp>

#include "io/bytes.hpp"

namespace switchyard::detail {

// The contents of a file to be: short writes, which are copied, around arrays, which stay where
// they are. Whatever neither covers is zero.
class Patchwork final : public Bytes {
 public:
  Index size() const override { return size_; }
  void read(Index offset, std::span<char> target) const override;

  void resize(Index size) { size_ = size; }
  void write(Index offset, std::string_view bytes);
  // Covers what was or will be written there. Arrays must not overlap.
  void place(Index offset, Array values);

 private:
  static constexpr Index page_bytes = 1024;

  std::map<Index, std::string> pages_;  // Each by its offset.
  std::map<Index, Array> arrays_;
  Index size_ = 0;
};

}  // namespace switchyard::detail
