#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// Whether this is the gradient of a tensor, from taking some of its entries.
bool is_gradient_of_entries(const Node& node);
// Whether those are also the rows of a variable.
bool is_gradient_of_rows(const Node& node);
// What such a node gives on `inputs`, but in Form::rows.
Tensor as_row_list(const Node& node, Tensors inputs);

}  // namespace switchyard::detail
