#include <switchyard/ops/arrays.hpp>

#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/random.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

// The copy serves only the gradient, so the original keeps its effects to itself.
Tensors without_effects(const Node& node, Tensors inputs) {
  if (node.op->has(has_effect)) return {inputs[0]};
  return clone_node(node, std::move(inputs), without_effects);
}

Tensors copy_from_outside(const Node& node, Tensors inputs) {
  require(node.bodies.empty(),
          "ops::gradients inside a branch cannot reach through a conditional outside it");
  if (!node.op->has(is_random) || !has_rows(node.inputs[0]))
    return without_effects(node, std::move(inputs));
  const Tensor numbers = [&] {
    const TraceScope outside(node);
    return ops::arange(dim(node.inputs[0], 0));
  }();
  return draw_for_rows(node, std::move(inputs), numbers);
}

}  // namespace

Tensors enclose_gradient(const Tensors& inputs) {
  TensorSet reached(inputs.begin() + 1, inputs.end());
  TensorMap<Tensor> copies;
  const auto copies_of = [&](Tensors tensors) {
    for (Tensor& tensor : tensors) {
      if (const auto found = copies.find(tensor); found != copies.end()) tensor = found->second;
    }
    return tensors;
  };
  for (const Node* node : sorted_nodes(Function{{}, {inputs[0]}})) {
    const auto values =
        std::span(node->inputs)
            .first(std::min<std::size_t>(node->inputs.size(), node->op->first_shape_only));
    const auto reads = [&](const auto& tensors) {
      return std::ranges::any_of(values, [&](const Tensor& x) { return tensors.contains(x); });
    };
    // A body may use a named variable without any input showing it.
    bool depends = reads(reached);
    for (const Body& body : node->bodies) {
      visit_nested(body, [&](const Node& inner) { depends |= reached.contains(inner.output()); });
    }
    if (!depends || std::ranges::none_of(node->types, is_differentiable)) continue;
    const Tensors outputs = node->outputs();
    reached.insert(outputs.begin(), outputs.end());
    const bool is_inside = TraceScope::holds(*node);
    if (is_inside && !reads(copies)) continue;
    const OriginScope scope(node->origin);
    const Tensors made =
        (is_inside ? without_effects : copy_from_outside)(*node, copies_of(node->inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) copies[outputs[i]] = made[i];
  }
  return copies_of(inputs);
}

}  // namespace switchyard::detail
