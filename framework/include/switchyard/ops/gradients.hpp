#pragma once

#include <switchyard/tensor.hpp>

namespace switchyard::ops {

/// The gradient of `sum(y)` for each of `xs`. Where there is none, as for a weight of a branch that
/// did not run, the result is zeros.
Tensors gradients(const Tensor& y, const Tensors& xs);

/// Passes `x` on and no gradient back.
Tensor stop_gradient(const Tensor& x);

}  // namespace switchyard::ops
