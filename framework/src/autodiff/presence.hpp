#pragma once
// Ops on gradients that may be absent in a run. Any other op with an absent input is skipped, and
// its outputs are absent too.

#include "graph/node.hpp"

namespace switchyard::detail {

// The sum of those that are present; absent if none is.
Tensor add_present(Tensors gradients);
// `gradient`, or zeros shaped as `like` if it is absent. With `siblings`, it stays absent unless
// one of them is present.
Tensor or_zeros(const Tensor& gradient, const Tensor& like, const Tensors& siblings = {});
// A scalar 1 that is present when `gradient` is.
Tensor one_if_present(const Tensor& gradient, DType dtype);
// A scalar 1 that is present when the run used `value`. It starts the gradient of an added loss.
Tensor one_if_used(const Tensor& value, DType dtype);
extern const OpDef one_if_used_op;

OpList presence_ops();

}  // namespace switchyard::detail
