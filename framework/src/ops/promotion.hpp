#pragma once
// Bringing tensors to the dtype that an op needs.

#include "graph/node.hpp"

namespace switchyard::detail {

// Unlike ops::cast, it keeps the mask if there is nothing to do.
Tensor cast_to(const Tensor& x, DType dtype);
// `x` in the dtype where it meets `floor`.
Tensor at_least(DType floor, const Tensor& x);
inline Tensor as_real(const Tensor& x) { return at_least(float32, x); }

}  // namespace switchyard::detail
