#pragma once
// Fused activations, and tuned float32 reductions.

#include <cmath>
#include <cstdint>

#include "kernels/maps.hpp"

namespace switchyard::detail {

enum class FusedActivation : std::uint8_t { none, relu, tanh, sigmoid };

// The exact value of a fused activation, and of its gradient given its output.
inline double activate(FusedActivation activation, double x) {
  if (activation == FusedActivation::relu) return x < 0 ? 0 : x;
  if (activation == FusedActivation::tanh) return std::tanh(x);
  return activation == FusedActivation::sigmoid ? 1 / (1 + std::exp(-x)) : x;
}
inline double activation_gradient(FusedActivation activation, double dy, double y) {
  if (activation == FusedActivation::relu) return y > 0 ? dy : 0;
  if (activation == FusedActivation::tanh) return dy * (1 - y * y);
  return activation == FusedActivation::sigmoid ? dy * y * (1 - y) : dy;
}
constexpr Math unary_math_of(FusedActivation activation) {
  return std::array{Math::copy, Math::relu, Math::tanh,
                    Math::sigmoid}[static_cast<int>(activation)];
}
constexpr Math gradient_math_of(FusedActivation activation) {
  return std::array{Math::none, Math::relu_gradient, Math::tanh_gradient,
                    Math::sigmoid_gradient}[static_cast<int>(activation)];
}

// Folds the middle axis of `x`, which is not empty, with add, maximum or minimum.
void reduce_axis(Math math, const float* x, float* y, AxisSplit split);
// Copies a matrix to rows `stride` apart. For short rows, calls of memcpy would cost more than
// that.
void spread_rows(const float* x, Index rows, Index columns, float* y, Index stride);
// sums[j] = the sum of x[i * stride + j] over the rows.
void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums);
// The softmax of each row, unless `y` is null, and log(sum(exp(row))), unless `log_sums` is.
void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums);

}  // namespace switchyard::detail
