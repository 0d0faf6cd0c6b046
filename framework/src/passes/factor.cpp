#include "graph/leaves.hpp"
#include "kernels/factored.hpp"
#include "ops/dense.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {

Function allow_factored_gradients(const Function& function) {
  bool has_work = false;
  TensorMap<int> uses;
  for (const Tensor& result : function.results) ++uses[result];
  visit_nested(function, [&](const Node& node) {
    for (const Tensor& input : node.inputs) {
      if (node_of(input).is(variable_op)) ++uses[input];
    }
    if (node.is(dense_op) && node_of(node.inputs[1]).is(variable_op))
      has_work |= is_worth_factoring(1, dims_of(node.inputs[1])[0], dims_of(node.inputs[1])[1]);
    for (const Function& body : node.bodies) {
      for (const Tensor& result : body.results) ++uses[result];
    }
  });
  if (!has_work) return function;
  const Rewrite mark = [&](const Node& node, Tensors inputs) -> Tensors {
    if (!node.is(dense_op) || !node_of(inputs[1]).is(variable_op) || uses[inputs[1]] != 1)
      return clone_node(node, std::move(inputs), mark);
    const Weight& weight = weight_of(inputs[1]);
    const bool is_plain = weight.value.dtype() == float32 && weight.l1 == 0 && weight.l2 == 0;
    return {apply(dense_op, std::move(inputs), {.ints = {node.attributes.ints[0], is_plain}})};
  };
  return {function.parameters, replay(function, function.parameters, mark)};
}

}  // namespace switchyard::detail
