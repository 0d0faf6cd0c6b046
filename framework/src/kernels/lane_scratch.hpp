#pragma once

#include <array>

#include "core/memory.hpp"

namespace switchyard::detail {

// What the tuned products work in, which is too large for a small stack. A lane keeps its own from
// call to call, so it stays in that core's cache, and pages that are never touched cost nothing.
// One part may be in use while a later one is.
struct alignas(cache_line) LaneScratch {
  std::array<float, 6 * 2048> gradient_tile;
  std::array<double, 128 * 128> deep_totals;
  std::array<float, 128 * 128> deep_sums;
  std::array<float, 48 * 384> strips;
  std::array<float, 96 * 1024> block;
};

}  // namespace switchyard::detail
