#pragma once
// Tuned float32 steps of batch and layer normalization, on (rows, channels), on one thread.

#include "core/dims.hpp"

namespace switchyard::detail {

// Values less one number for each channel, or as they are if `center` is null.
struct Centered {
  const float* values;
  const float* center = nullptr;
};

// Adds the column sums of a to `sums`, and those of a * b to the `channels` floats after them.
void add_column_moments(Centered a, Centered b, Index rows, Index channels, float* sums);
// y = x * x_factors + shifts, plus other * other_factors unless `other` is null.
void combine_columns(Centered x, const float* x_factors, const float* shifts, const float* other,
                     const float* other_factors, Index rows, Index channels, float* y);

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
