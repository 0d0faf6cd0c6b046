#include "ops/registry.hpp"

namespace switchyard::detail {

const OpList& all_ops() {
  // Never destroyed, so that a static destructor can load a model.
  static const OpList& all = *[] {
    auto* list = new OpList;
    for (const auto family : {attention_ops,
                              bin_ops,
                              binary_ops,
                              broadcast_ops,
                              control_flow_ops,
                              convolution_ops,
                              dense_ops,
                              dot_product_attention_ops,
                              effect_ops,
                              elementwise_ops,
                              expanded_depthwise_ops,
                              fused_normalization_ops,
                              gather_ops,
                              gradient_ops,
                              matmul_ops,
                              normalization_ops,
                              pooling_ops,
                              presence_ops,
                              print_ops,
                              random_ops,
                              recurrent_ops,
                              reduction_ops,
                              refusal_ops,
                              reshaping_ops,
                              search_ops,
                              selection_ops,
                              size_ops,
                              slicing_ops,
                              softmax_ops,
                              sum_ops,
                              token_ops,
                              transposed_convolution_ops,
                              unary_ops}) {
      for (const OpDef* op : family()) list->push_back(op);
    }
    return list;
  }();
  return all;
}

const OpDef* find_op(std::string_view name) {
  const auto found = std::ranges::find(all_ops(), name, &OpDef::name);
  return found != all_ops().end() ? *found : nullptr;
}

}  // namespace switchyard::detail
