#include "graph/evaluate.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/gradients.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

Tensors fold(const Node& node, const Tensors& inputs) {
  if (node.is(identity_op)) return inputs;
  if (is_global(node)) return {};
  if (node.known) return {make_constant(*node.known)};
  // A folded value may be no larger than what it replaces, so broadcasts stay lazy.
  Index largest = 1024;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const auto& known = node_of(inputs[i]).known;
    if (!known && i < node.op->first_shape_only) return {};
    if (known) largest += known->size();
  }
  const std::optional<Array> value = evaluate_if_known(*copy_node(node, inputs), largest);
  return value ? Tensors{make_constant(*value)} : Tensors();
}

}  // namespace

Function fold_constants(const Ordering& ordering) { return edited_throughout(ordering, fold); }

Function freeze_variables(const Ordering& ordering) {
  TensorMap<Tensor> copies;
  for (const Tensor& state : state_variables(ordering.function())) copies[state] = state;
  return edited_throughout(ordering, [&](const Node& node, const Tensors& /*inputs*/) {
    if (!node.is(variable_op)) return Tensors();
    Tensor& copy = copies[node.output()];
    if (!copy.defined()) copy = make_constant(weight_of(node.output()).value);
    return Tensors{copy};
  });
}

}  // namespace switchyard::detail
