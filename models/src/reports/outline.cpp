#include "reports/outline.hpp"

#include "graph/leaves.hpp"

namespace switchyard::detail {

bool has_branches(const Node& node) {
  const auto is_visible = [](const Node& inner) {
    if (inner.is(loop_op)) return true;
    if (!inner.is(switch_op) || switch_spec(inner).name == hidden_switch) return false;
    // Dropout and its kin choose by flags that are fixed before a model runs.
    const Node& index = node_of(inner.inputs[0]);
    return index.inputs.size() != 1 || !(node_of(index.inputs[0]).is(training_op) ||
                                         node_of(index.inputs[0]).is(in_row_branch_op));
  };
  bool found = is_control(node);
  for (const Function& body : node.bodies)
    visit_nested(body, [&](const Node& inner) { found = found || is_visible(inner); });
  return found;
}

std::string title_of(const Node& node) {
  if (const LayerCall* call = layer_call(node))
    return fmt::format("{} ({})", call->layer.name(), state_of(call->layer).class_name);
  if (node.is(placeholder_op)) return input_name(node) + " (Input)";
  if (!is_control(node)) return std::string(node.op->name);
  return fmt::format("{} ({}for each {})", node.is(loop_op) ? loop_name(node) : switch_name(node),
                     node.is(loop_op) ? "loop " : "",
                     node.op->bodies->splits_rows(node) ? "row" : "batch");
}

std::string output_shapes(const Node& node) {
  const LayerCall* call = layer_call(node);
  std::vector<std::string> shapes;
  // A loop's first output is its predicate.
  for (std::size_t i = node.is(loop_op) ? 1 : 0;
       i < (call != nullptr ? call->outputs.values() : node.types.size()); ++i)
    shapes.push_back(to_string(node.types[i].shape));
  return join(shapes);
}

std::string body_title(const Node& node, std::size_t body) {
  if (node.is(loop_op)) return "each turn";
  const SwitchSpec& spec = switch_spec(node);
  const Node& index = node_of(node.inputs[0]);
  if (spec.style == SwitchSpec::Style::boolean && index.inputs.size() == 1 &&
      node_of(index.inputs[0]).is(training_op)) {
    return body == 0 ? "in training" : "in inference";
  }
  return "branch " + spec.label(body);
}

}  // namespace switchyard::detail
