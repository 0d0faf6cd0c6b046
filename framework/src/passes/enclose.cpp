#include <switchyard/ops/arrays.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "ops/random.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

bool reads_any(const Node& node, const auto& tensors) {
  const auto values =
      std::span(node.inputs)
          .first(std::min<std::size_t>(node.inputs.size(), node.op->first_shape_only));
  return std::ranges::any_of(values, [&](const Tensor& x) { return tensors.contains(x); });
}

// The copy serves only the gradient, so the original keeps its effects to itself.
Tensors without_effects(const Node& node, Tensors inputs) {
  if (node.op->has(has_effect)) return {inputs[0]};
  return clone_node(node, std::move(inputs), without_effects);
}

Tensors copy_from_outside(const Node& node, Tensors inputs) {
  if (!node.op->has(is_random) || !has_rows(node.inputs[0]))
    return without_effects(node, std::move(inputs));
  const Tensor numbers = [&] {
    const TraceScope outside(node);
    return ops::arange(dim(node.inputs[0], 0));
  }();
  return draw_for_rows(node, std::move(inputs), numbers);
}

// The nodes between xs and y, in order.
std::vector<const Node*> path_of(const Tensors& inputs) {
  TensorSet reached(inputs.begin() + 1, inputs.end());
  std::vector<const Node*> path;
  for (const Node* node : sorted_nodes(Function{{}, {inputs[0]}})) {
    bool depends = reads_any(*node, reached);
    // A body may use a named variable without any input showing it.
    for (const Body& body : node->bodies) {
      visit_nested(body, [&](const Node& inner) { depends |= reached.contains(inner.output()); });
    }
    if (!depends || std::ranges::none_of(node->types, is_differentiable)) continue;
    for (Tensor& output : node->outputs()) reached.insert(std::move(output));
    path.push_back(node);
  }
  return path;
}

// Whether a copy of `node` in a branch gives what the branch would capture of it.
bool can_be_copied_in(const Node& node, const Enclosure& enclosure) {
  const std::optional<Index>& split_rows = enclosure.split_rows;
  if (!node.bodies.empty() || (node.op->has(is_random) && node.trace < enclosure.loop_trace))
    return false;
  if (!split_rows || node.op->has(has_effect)) return true;
  const auto is_regrouped = [](const Type& type) {
    return type.shape.rank() > 0 && is_merged(type.shape[0]);
  };
  return runs_on_some_rows(node, *split_rows) && std::ranges::none_of(node.types, is_regrouped);
}

// The one among the nodes of `tensors` that was made in the innermost scope.
const Node& innermost(const Tensors& tensors) {
  const Node* found = &node_of(tensors[0]);
  for (const Tensor& tensor : tensors) {
    const Node& node = node_of(tensor);
    if (!is_global(node) && !node.is(placeholder_op) && node.trace > found->trace) found = &node;
  }
  return *found;
}

Tensors with_path_copied_in(const Tensors& inputs, const std::vector<const Node*>& path) {
  TensorMap<Tensor> copies;
  const auto copies_of = [&](Tensors tensors) {
    for (Tensor& tensor : tensors) {
      if (const auto found = copies.find(tensor); found != copies.end()) tensor = found->second;
    }
    return tensors;
  };
  for (const Node* node : path) {
    const bool is_inside = TraceScope::holds(*node);
    if (is_inside && !reads_any(*node, copies)) continue;
    const OriginScope scope(node->origin);
    const Tensors made =
        (is_inside ? without_effects : copy_from_outside)(*node, copies_of(node->copy_of_inputs()));
    for (int i = 0; i < std::ssize(node->types); ++i) copies[node->output(i)] = made[i];
  }
  return copies_of(inputs);
}

}  // namespace

Tensors enclose_gradient(const Tensors& inputs, const Enclosure& enclosure) {
  const std::vector<const Node*> path = path_of(inputs);
  const auto is_within_reach = [&](const Node* node) {
    return TraceScope::holds(*node) || can_be_copied_in(*node, enclosure);
  };
  if (std::ranges::all_of(path, is_within_reach))
    return apply_multi(gradient_op, with_path_copied_in(inputs, path));

  const Node& last = innermost(inputs);
  require(!TraceScope::holds(last),
          "ops::gradients inside a branch cannot reach through a conditional outside it, nor "
          "through work there that mixes the branch's rows with others, nor from a loop through a "
          "random op outside it; take the gradient outside, or move that work inside");
  const TraceScope outside(last);
  return enclose_gradient(inputs, enclosure);
}

}  // namespace switchyard::detail
