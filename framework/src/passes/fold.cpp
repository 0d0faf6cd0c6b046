#include "graph/leaves.hpp"
#include "passes/passes.hpp"
#include "runtime/evaluate.hpp"

namespace switchyard::detail {
namespace {

Tensors fold(const Node& node, Tensors inputs) {
  // A folded value may be no larger than what it replaces, so broadcasts stay lazy.
  Index largest = 1024;
  for (const Tensor& input : inputs) {
    if (const auto& known = node_of(input).known) largest += known->size();
  }
  Tensors outputs = clone_node(node, std::move(inputs), fold);
  const Node& copy = node_of(outputs[0]);
  if (copy.op != node.op || copy.op->infer == nullptr) return outputs;
  const std::optional<Array> value = copy.known ? copy.known : evaluate_if_known(copy, largest);
  return value ? Tensors{make_constant(*value)} : outputs;
}

}  // namespace

Function fold_constants(const Function& function) {
  bool has_work = false;
  visit_nested(function, [&](const Node& node) {
    const auto is_known = [](const Tensor& input) { return node_of(input).known.has_value(); };
    has_work |= !is_global(node) && (node.known || node.op->first_shape_only != any_count ||
                                     std::ranges::all_of(node.inputs, is_known));
  });
  if (!has_work) return function;
  return {function.parameters, replay(function, function.parameters, fold)};
}

Function freeze_variables(const Function& function, const TensorSet& live) {
  std::unordered_map<const Node*, Tensor> copies;
  const Rewrite freeze = [&](const Node& node, Tensors inputs) -> Tensors {
    if (!node.is(variable_op) || live.contains(node.output())) {
      return clone_node(node, std::move(inputs), freeze);
    }
    Tensor& copy = copies[&node];
    if (!copy.defined()) copy = make_constant(weight_of(node.output()).value.copy());
    return {copy};
  };
  return {function.parameters, replay(function, function.parameters, freeze)};
}

}  // namespace switchyard::detail
