#pragma once
// Fits targets, sample weights and masks to predictions, for losses and metrics.

#include <switchyard/tensor.hpp>

namespace switchyard::detail {

// Keras's, which keeps quotients and logarithms finite.
inline constexpr double epsilon = 1e-7;

// Targets in the dtype and shape of the predictions. They may lack or add a last axis of 1; any
// other difference throws, since broadcasting would silently score the wrong pairs.
Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred);
// Labels without a last axis of 1.
Tensor sparse_labels(const Tensor& y_true, const Tensor& y_pred);
// Sample weights or a mask in the dtype and shape of `values`; undefined if they are.
Tensor spread_over(const Tensor& weights, const Tensor& values);
// The product of two such tensors.
Tensor combined(const Tensor& a, const Tensor& b);

}  // namespace switchyard::detail
