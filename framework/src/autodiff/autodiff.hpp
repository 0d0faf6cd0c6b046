#pragma once
// Reverse-mode differentiation, from a lowered graph to more graph.

#include "graph/function.hpp"

namespace switchyard::detail {

enum class AddedLosses : bool { ignored, included };

// The gradient of sum(y) for each of `xs`; undefined where no route leads to it. The others may
// still be absent in a run. The graph must hold no calls, and must not be rewritten afterwards,
// since the gradient of a switch refers to the forward bodies.
// Losses that were added behind `others` are included too.
Tensors differentiate(const Tensor& y, const Tensors& xs, AddedLosses losses, Tensors others = {});

// ops::gradients leaves this node, with inputs (y, xs...), until the graph is lowered.
extern const OpDef gradient_op;
Function expand_gradients(const Function& function);

OpList autodiff_ops();

}  // namespace switchyard::detail
