#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// The graph between `inputs` and `outputs`, with a new Input for each of those that is not one, and
// for its mask if that is used. The results carry their masks.
Function starting_at(const Tensors& inputs, const Tensors& outputs);

}  // namespace switchyard::detail
