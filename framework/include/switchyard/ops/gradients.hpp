#pragma once

#include <switchyard/tensor.hpp>

namespace switchyard::ops {

/// The gradient of `sum(y)` for each of `xs`. Where there is none, as for a weight of a branch that
/// did not run, the result is zeros.
Tensors gradients(const Tensor& y, const Tensors& xs);

/// Passes `x` on and no gradient back.
Tensor stop_gradient(const Tensor& x);
/// Has the values of `value` and the gradient of `surrogate`. A straight-through gate is
/// `custom_gradient(x > 0, sigmoid(x))`, and `custom_gradient(x, -x)` reverses a gradient.
Tensor custom_gradient(const Tensor& value, const Tensor& surrogate);

}  // namespace switchyard::ops
