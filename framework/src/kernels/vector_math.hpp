#pragma once
// Tuned float32 element-wise kernels and reductions. An output may be one of the inputs.

#include <cmath>
#include <cstdint>

#include "core/dims.hpp"

namespace switchyard::detail {

enum class UnaryMath : std::uint8_t {
  none,
  negative,
  abs,
  square,
  sqrt,
  rsqrt,
  reciprocal,
  exp,
  log,
  tanh,
  sigmoid,
  erf,
  relu,
  sign,
  expm1,
  softplus
};

// The last three take (dy, y) and give the gradient at the activation's input.
enum class BinaryMath : std::uint8_t {
  none,
  add,
  subtract,
  multiply,
  divide,
  maximum,
  minimum,
  relu_gradient,
  tanh_gradient,
  sigmoid_gradient
};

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
constexpr UnaryMath unary_math_of(FusedActivation activation) {
  return std::array{UnaryMath::none, UnaryMath::relu, UnaryMath::tanh,
                    UnaryMath::sigmoid}[static_cast<int>(activation)];
}
constexpr BinaryMath gradient_math_of(FusedActivation activation) {
  return std::array{BinaryMath::none, BinaryMath::relu_gradient, BinaryMath::tanh_gradient,
                    BinaryMath::sigmoid_gradient}[static_cast<int>(activation)];
}

// One side of a binary map. With `is_repeated`, each row is one value.
struct Plane {
  const float* data;
  Index row_stride = 0;
  bool is_repeated = false;
};

void map_unary(UnaryMath math, const float* x, float* y, Index count);
void map_binary(BinaryMath math, Plane a, Plane b, float* y, Index rows, Index columns);
// Folds the middle axis of `x`, which is not empty, with add, maximum or minimum.
void reduce_axis(BinaryMath math, const float* x, float* y, AxisSplit split);
// sums[j] = the sum of x[i * stride + j] over the rows.
void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums);
// The softmax of each row, unless `y` is null, and log(sum(exp(row))), unless `log_sums` is.
void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums);

}  // namespace switchyard::detail
