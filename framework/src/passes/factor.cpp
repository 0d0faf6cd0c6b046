#include "graph/leaves.hpp"
#include "ops/dense.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {

Function allow_factored_gradients(const Function& function) {
  if (!contains_op(function, dense_op)) return function;
  TensorMap<int> uses;
  for (const Tensor& result : function.results) ++uses[result];
  visit_nested(function, [&](const Node& node) {
    for (const Tensor& input : node.inputs) ++uses[input];
    for (const Function& body : node.bodies) {
      for (const Tensor& result : body.results) ++uses[result];
    }
  });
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
