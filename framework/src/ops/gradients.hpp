#pragma once
// The ops that only mark a graph for autodiff.

#include "graph/node.hpp"

namespace switchyard::detail {

// ops::gradients leaves this node, with inputs (y, xs...), until the graph is compiled.
extern const OpDef gradient_op;

// The same values as another tensor, which a gradient can tell apart from it.
extern const OpDef identity_op;
Tensor identity(const Tensor& x);
Tensor without_identities(Tensor x);

}  // namespace switchyard::detail
