#pragma once
// Copies a graph of layers without what fixed values leave unused.

#include "editing/fixed_values.hpp"

namespace switchyard::detail {

// The results of `graph` on `arguments`, some of which have `values`. A layer stays as it is unless
// part of it goes.
Tensors pruned(const Function& graph, const Tensors& arguments, FixedValues values);

// Whether a call is of built-in layers and models alone.
bool is_stock(const Node& call);
// Whether a mask is the one that a conditional makes up for a branch that gave none.
bool is_all_true(const Tensor& mask);

}  // namespace switchyard::detail
