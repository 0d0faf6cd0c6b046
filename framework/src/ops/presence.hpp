#pragma once
// Ops on gradients that may be absent in a run. Any other op with an absent input is skipped, and
// its outputs are absent too.

#include "graph/node.hpp"

namespace switchyard::detail {

// The sum of those that are present; absent if none is.
Tensor add_present(Tensors gradients);
// What add_present was given, or else `sum` itself.
Tensors terms_of(const Tensor& sum);
// `gradient`, or zeros shaped as `like` if it is absent. With `siblings`, it stays absent unless
// one of them is present.
Tensor or_zeros(const Tensor& gradient, const Tensor& like, const Tensors& siblings = {});

}  // namespace switchyard::detail
