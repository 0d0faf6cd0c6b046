#pragma once
// Which elements a dropout keeps.

#include <array>

#include "core/dims.hpp"
#include "core/random.hpp"

namespace switchyard::detail {

// The draws from some position on. The bits at an even position serve it and the next.
struct DropoutDraws {
  std::uint64_t key;
  Index position;
  double rate;

  // Bits below this drop their element.
  std::uint32_t threshold() const { return static_cast<std::uint32_t>(rate * 0x1p32); }
  double kept_factor() const { return 1 / (1 - rate); }

  // Calls use(i, factor) for the next `count` elements.
  template <class T, class Use>
  void for_factors(Index count, const Use& use) const {
    // A table in place of a branch, which would be mispredicted half of the time.
    const std::array<T, 2> factors{0, static_cast<T>(kept_factor())};
    const std::uint32_t least = threshold();
    for (Index i = -(position % 2); i < count; i += 2) {
      const std::uint64_t bits = mix(key, position + i);
      if (i >= 0) use(i, factors[static_cast<std::uint32_t>(bits) >= least]);
      if (i + 1 < count) use(i + 1, factors[bits >> 32 >= least]);
    }
  }
};

// All that one row's draws depend on, as a row of an int32 tensor.
struct RowDraws {
  static constexpr Index size = 3;

  std::uint64_t key() const { return std::uint64_t{key_high} << 32 | key_low; }

  std::uint32_t key_low, key_high;
  std::int32_t row;
};

}  // namespace switchyard::detail
