#pragma once
// Graph-to-graph passes. None changes results, beyond rounding, or state. Dead code needs no pass:
// a graph is only what its results reach.

#include "graph/function.hpp"

namespace switchyard::detail {

// Copies a function onto `arguments` with its calls inlined, ops::training() fixed, known choices
// folded and random ops numbered. Every graph goes through this, with passes on or off.
Tensors inline_calls(const Function& function, const Tensors& arguments, bool training);

// The outputs of a switch, where a softmax or sigmoid that ends every branch comes after it
// instead. A loss then finds the logits, as behind any other layer. Inlining does this.
Tensors activate_after_switch(const Node& node);

// Makes an inlined graph ready to differentiate and plan: runs the passes below, if they are on,
// and expands ops::gradients.
Function optimize(const Function& function);

// Replaces each variable, except those in `live`, by a copy of its values.
Function freeze_variables(const Function& function, const TensorSet& live);
Function fold_constants(const Function& function);
// Moves work that only one branch uses into that branch; only row-wise work into a per-row one.
Function sink_into_branches(const Function& function);
// Merges biases, constant scales and activations into the product before them.
Function fuse_epilogues(const Function& function);

// Lets the gradient of each weight that one product alone uses stay in factors while the product
// has few rows; see kernels/factored.hpp. Only an optimizer may read such a gradient.
Function allow_factored_gradients(const Function& function);

}  // namespace switchyard::detail
