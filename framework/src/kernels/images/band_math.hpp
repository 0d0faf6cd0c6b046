#pragma once
// The steps of a convolution that are not matrix products. On Highway, on one thread.

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

// The windows of some pixels, as Bands describes them.
struct Windows {
  const Index* origins;
  Index pixels;
  const Index* taps;
  Index tap_count;
  Index channels;
};

// Adds terms[pixel, tap, channel] to the windows in `dx`, or replaces them.
void scatter_windows(const Windows& w, const float* terms, bool adds, float* dx);

// z is (pools, area, filters), and y (pools, filters). `choices` may be null when choosing.
struct Pools {
  Index count, area, filters;
};
void choose_greatest(const Pools& pools, const float* z, Bounds bounds, float* y,
                     std::uint8_t* choices);
void spread_to_chosen(const Pools& pools, const float* dy, const std::uint8_t* choices, float* dz);

}  // namespace switchyard::detail
