#pragma once
// The steps of a convolution that are not matrix products. On Highway, on one thread.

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

// Depthwise convolution, with weights (taps, channels). The gradients add to their results.
void depthwise_forward(const Windows& w, const float* x, const float* weights, const float* bias,
                       float* y);
void depthwise_weight_gradient(const Windows& w, const float* x, const float* dy, float* dweights);
void depthwise_input_gradient(const Windows& w, const float* weights, const float* dy, float* dx);

// Adds terms[pixel, tap, channel] to the windows in `dx`.
void scatter_windows(const Windows& w, const float* terms, float* dx);

// z is (pools, area, filters), and y (pools, filters). `choices` may be null when choosing.
struct Pools {
  Index count, area, filters;
};
void choose_greatest(const Pools& pools, const float* z, float* y, std::uint8_t* choices);
void spread_to_chosen(const Pools& pools, const float* dy, const std::uint8_t* choices, float* dz);

// Winograd's F(2x2, 3x3) gets 2x2 outputs from 16 products instead of 36. Its operands are 16
// planes of rows of channels or filters.
inline constexpr Index winograd_planes = 16;
struct Planes {
  float* data;
  Index stride;  // Between planes.
  Index rows;
  Index columns;  // Each row is padded to a multiple of widest_vector.

  Index row_stride() const { return round_up(columns, widest_vector); }
};
// `weights` is (3, 3, rows, columns).
void winograd_weights(const float* weights, const Planes& planes);
// Row i comes from the 4x4 pixels at x + origins[4 * i].
void winograd_inputs(const float* x, const Index* origins, Index row_pitch, const Planes& planes);
// Pixel p of row i goes to y + targets[4 * i + p], unless that offset is negative.
void winograd_outputs(const Planes& planes, const float* bias, const Index* targets, float* y);

}  // namespace switchyard::detail
