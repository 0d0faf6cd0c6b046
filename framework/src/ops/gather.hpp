#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// Whether this is the gradient of a variable, from taking entries along its first axis.
bool is_gradient_of_rows(const Node& node);
// What such a node gives on `inputs`, but in Form::rows.
Tensor as_row_list(const Node& node, Tensors inputs);

}  // namespace switchyard::detail
