// Variables are written after a run, so what is read then must not share their memory.
#include <switchyard/ops/math.hpp>

#include "graph/edit.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

bool may_share_a_variable(const Tensor& tensor) {
  const Node* node = &node_of(tensor);
  while (node->op->has(is_view)) node = &node_of(node->inputs[0]);
  return node->is(variable_op) || node->is(placeholder_op) || node->op->has(manages_outputs) ||
         !node->bodies.empty();
}

// Only real variables are ever written.
Tensor in_own_memory(const Tensor& x) {
  return is_real(x.dtype()) && may_share_a_variable(x) ? x * 1 : x;
}

}  // namespace

Function copy_updated_values(const Function& function, bool results_too) {
  Function copy =
      edited_throughout(Ordering(function), [](const Node& node, const Tensors& inputs) {
        if (!node.is(update_op)) return Tensors();
        return on_inputs(node, {inputs[0], inputs[1], in_own_memory(inputs[2])});
      });
  if (results_too && !state_variables(copy).empty())
    std::ranges::transform(copy.results, copy.results.begin(), in_own_memory);
  return copy;
}

}  // namespace switchyard::detail
