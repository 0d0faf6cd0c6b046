#pragma once

#include <string_view>

#include "graph/rows.hpp"

namespace switchyard::detail {

// The ops that files can name, and that tests must have a case for. Those of streams, and a few
// that only passes or inlining use, are not here.
const OpList& all_ops();
// Null if there is none.
const OpDef* find_op(std::string_view name);

// One list for each family.
OpList attention_ops();
OpList bin_ops();
OpList binary_ops();
OpList broadcast_ops();
OpList control_flow_ops();
OpList convolution_ops();
OpList dense_ops();
OpList dot_product_attention_ops();
OpList effect_ops();
OpList elementwise_ops();
OpList expanded_depthwise_ops();
OpList fused_normalization_ops();
OpList gather_ops();
OpList gradient_ops();
OpList matmul_ops();
OpList normalization_ops();
OpList pooling_ops();
OpList presence_ops();
OpList print_ops();
OpList random_ops();
OpList recurrent_ops();
OpList reduction_ops();
OpList refusal_ops();
OpList reshaping_ops();
OpList search_ops();
OpList selection_ops();
OpList size_ops();
OpList slicing_ops();
OpList softmax_ops();
OpList sum_ops();
OpList token_ops();
OpList transposed_convolution_ops();
OpList unary_ops();

}  // namespace switchyard::detail
