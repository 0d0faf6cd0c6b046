#pragma once
// What the passes of batch normalization share on every SIMD target. A line is the channels of one
// or more pixels. Each array here holds one line, padded to whole vectors.

#include "kernels/batch_normalization.hpp"

namespace switchyard::detail {

struct ChannelLines {
  Index width;
  bool rectifies;
  Rectifier rectifier;
  // z = (x - mean) factor + beta
  const float *mean, *factor, *beta;
  // dx = (dz - mean_dz - (x - mean) slope) factor
  const float *mean_dz = nullptr, *slope = nullptr;
};

// Two sums for each place in a line, `stride` apart.
struct LineSums {
  float* block;  // With room for a third line.
  double* totals;
  Index stride;
};

}  // namespace switchyard::detail
