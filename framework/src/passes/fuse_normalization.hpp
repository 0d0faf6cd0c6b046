#pragma once

#include "graph/ordering.hpp"

namespace switchyard::detail {

// If `node`, on its edited `inputs`, ends a rectifier or a max pooling that the batch normalization
// before it can do on its way, all that as one op; otherwise undefined. `uses` counts the readers
// of each tensor in `ordering`.
Tensor as_fused_normalization(const Node& node, const Tensors& inputs, const Ordering& ordering,
                              const std::vector<int>& uses);

}  // namespace switchyard::detail
