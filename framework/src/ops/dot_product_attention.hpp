#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// What a file records for ops::dot_product_attention, so that the fused op stays free to change.
extern const OpDef dot_product_attention_op;
// Inlining puts this in its place.
Tensor as_fused_attention(const Node& node, const Tensors& inputs);

}  // namespace switchyard::detail
