#pragma once
// Tuned float32 layer normalization, on one thread. A result may overwrite an input of its size.

#include "core/dims.hpp"

namespace switchyard::detail {

struct LayerRows {
  const float* x;
  const float* gamma;
  Index rows, channels;
  float epsilon;
};
void normalize_rows(const LayerRows& in, const float* beta, float* y);
// Adds the gradient of beta to `sums`, and that of gamma to the `channels` floats after it.
void normalize_rows_gradient(const LayerRows& in, const float* dy, float* dx, float* sums);

}  // namespace switchyard::detail
