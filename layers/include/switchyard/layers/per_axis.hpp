#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <vector>

namespace switchyard::layers {

/// One number for all spatial axes, as in `3`, or one for each, as in `{3, 5}`.
struct PerAxis {
  /// Not given.
  PerAxis() = default;
  template <std::integral T>
  PerAxis(T value) : list{static_cast<std::int64_t>(value)} {}
  PerAxis(std::initializer_list<std::int64_t> values) : list(values) {}

  std::vector<std::int64_t> list;
};

}  // namespace switchyard::layers
