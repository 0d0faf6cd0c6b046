#include "ops/expanded_depthwise.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {

Function fuse_expansions(const Ordering& ordering) {
  const std::vector<int> uses = ordering.count_uses();
  const auto is_only_use = [&](const Tensor& x) { return uses[ordering.number_of(x)] == 1; };
  const auto fuse = [&](const Node& node, const Tensors& inputs) -> Tensors {
    if (node.op->epilogue == nullptr || !is_only_use(node.inputs[0])) return {};
    const Node& source = node_of(inputs[0]);
    const bool is_activated = source.inputs.size() == 1;
    if (is_activated && !is_only_use(node_of(node.inputs[0]).inputs[0])) return {};
    const Tensor fused =
        expanded_depthwise(is_activated ? node_of(source.inputs[0]) : source,
                           is_activated ? &source : nullptr, node, std::span(inputs).subspan(1));
    return fused.defined() ? Tensors{fused} : Tensors();
  };
  return edited(ordering, fuse, fuse_expansions);
}

}  // namespace switchyard::detail
