#pragma once
// Passes over a lowered graph, before or after autodiff. None changes results beyond rounding.

#include "graph/edit.hpp"

namespace switchyard::detail {

// Replaces each variable that the graph does not update as a state by a constant. That shares its
// values, until the plan takes what it needs of them: see runtime/preparing.hpp.
Function freeze_variables(const Ordering& ordering);
Function fold_constants(const Ordering& ordering);
// Merges biases, constant scales and activations into the product before them. It comes before
// autodiff, since a fused op has a fused gradient.
Function fuse_epilogues(const Ordering& ordering);
// Makes one op of each run of element-wise ops. Before autodiff, it saves storing their inner
// results; after it, it joins what the gradient rules made.
Function chain_elementwise(const Ordering& ordering);
// Joins a pointwise product, its activation and the depthwise convolution after it. Only for graphs
// that autodiff will not see, since their gradients would need the values in between.
Function fuse_expansions(const Ordering& ordering);
// The reverse of these: replaces fused ops by their primitives.
Function decompose_fused_ops(const Ordering& ordering);

// After autodiff: a turn that takes a few entries of a large tensor lists their gradients, so that
// it does not pay for the others.
Function list_entries_in_loops(const Ordering& ordering);
// After autodiff: packs the weights of a loop's products once, before it, and leaves their
// gradients in factors, which the loop multiplies many turns at a time.
Function share_loop_products(const Ordering& ordering);

// Lets each result that `eligible` marks stay in factors, if it is the gradient of one product's
// weights and nothing else reads it. Unmarks the others.
Function factor_gradients(const Function& function, std::vector<bool>& eligible);

}  // namespace switchyard::detail
