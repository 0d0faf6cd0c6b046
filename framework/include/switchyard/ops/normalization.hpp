#pragma once
// gamma * (x - mean) / sqrt(variance + epsilon) + beta. An undefined `gamma` stands for ones, and
// an undefined `beta` for zeros.

#include <switchyard/ops/reductions.hpp>
#include <switchyard/tensor.hpp>

namespace switchyard::ops {

/// With statistics over `axis`. `gamma` and `beta` have the sizes of those axes.
Tensor layer_normalization(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                           const Axes& axis = -1, double epsilon = 1e-7);

struct NormalizedBatch {
  Tensor y;
  /// No gradient passes through these two.
  Tensor mean;
  Tensor variance;
};
/// With statistics for each entry of the last axis, over all other axes.
NormalizedBatch normalize_batch(const Tensor& x, const Tensor& gamma = {}, const Tensor& beta = {},
                                double epsilon = 1e-3);

}  // namespace switchyard::ops
