#pragma once
// The transforms of Winograd's method. On Highway, on one thread. Those that write planes fill
// whole blocks of columns.

#include "kernels/images/winograd_cells.hpp"
#include "kernels/images/winograd_planes.hpp"

namespace switchyard::detail {

// Weights, wherever they lie.
struct WeightView {
  const float* data;
  Index taps, channels, filters;
  Index tap_step, channel_step, filter_step;
};
// As panels of (channels, taps, filters), with the filters padded to a multiple of widest_vector.
void pack_winograd_panels(const WeightView& weights, float* packed);

// Makes one column of the points of a cell, from some channels of a packed panel.
void winograd_weights(CellShape shape, const float* panel, Index point_column,
                      const Planes& planes);
void winograd_inputs(CellShape shape, const float* x, const Patches& patches, const Planes& planes);

// Each pointer is to the first of the filters that the planes hold.
struct WinogradResult {
  float* y;
  const float* bias;
  Bounds bounds;
  bool pools;             // Keeps the greatest of each 2x2 outputs,
  std::uint8_t* choices;  // and may note which it was.
};
void winograd_outputs(CellShape shape, const Planes& planes, const Patches& patches,
                      const WinogradResult& result);

// The transposes of the transforms for outputs and for weights. The second adds to the sums.
void winograd_output_gradients(CellShape shape, const float* dy, const Patches& patches,
                               const Planes& planes);
struct WeightSums {
  float* data;
  Index channels;
  Index tap_step, channel_step;
};
void winograd_weight_gradients(CellShape shape, const Planes& planes, const WeightSums& sums);

}  // namespace switchyard::detail
