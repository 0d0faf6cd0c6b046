#pragma once
// gamma * (x - mean) / sqrt(variance + epsilon) + beta, with the channels on the last axis. An
// undefined gamma stands for ones, and an undefined beta for zeros.

#include "graph/node.hpp"

namespace switchyard::detail {

struct BatchNormalized {
  Tensor y;
  Tensor mean, variance;  // No gradient passes through these.
};
// With statistics for each channel, over all other axes.
BatchNormalized normalize_batch(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                                double epsilon);
// With statistics over the channels.
Tensor normalize_layer(const Tensor& x, const Tensor& gamma, const Tensor& beta, double epsilon);

}  // namespace switchyard::detail
