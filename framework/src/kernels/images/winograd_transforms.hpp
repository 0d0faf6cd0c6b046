#pragma once
// The transforms of Winograd's F(2x2, 3x3), which gets 2x2 outputs from 16 products instead of 36.
// On Highway, on one thread.

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

inline constexpr Index winograd_planes = 16;

// One matrix for each of the products.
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
void winograd_outputs(const Planes& planes, const float* bias, Bounds bounds, const Index* targets,
                      float* y);

// The transposes of those three, which take gradients back. The one for the inputs adds to `dx`.
void winograd_weight_gradients(const Planes& planes, float* dweights);
void winograd_input_gradients(const Planes& planes, const Index* origins, Index row_pitch,
                              float* dx);
void winograd_output_gradients(const float* dy, const Index* targets, const Planes& planes);

}  // namespace switchyard::detail
