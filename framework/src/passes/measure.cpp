#include "passes/measure.hpp"

#include "graph/function.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/loop/loop.hpp"

namespace switchyard::detail {

// Each tensor has a stand-in with its shape, and with its values if they follow from shapes.
Measures::Measures(const Function& function, const std::vector<Dims>& shapes) {
  Tensors arguments;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Tensor& parameter = function.parameters[i];
    if (has_rows(parameter)) rows_ = std::max(rows_, shapes[i][0]);
    arguments.push_back(make_placeholder({parameter.dtype(), shapes[i]}));
  }
  measure(function, arguments);
}

const Dims& Measures::of(const Type& type) const {
  const auto found = shapes_.find(&type);
  return found != shapes_.end() ? found->second : type.shape;
}

Tensors Measures::measure(const Function& function, const Tensors& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i)
    shapes_[&type_of(function.parameters[i])] = dims_of(arguments[i]);
  return replay(function, arguments, [&](const Node& node, Tensors inputs) {
    Tensors outputs =
        node.bodies.empty() ? measure_op(node, std::move(inputs)) : measure_bodies(node, inputs);
    for (int i = 0; i < std::ssize(node.types); ++i) shapes_[&node.types[i]] = dims_of(outputs[i]);
    return outputs;
  });
}

Tensors Measures::measure_op(const Node& node, Tensors inputs) const {
  if (is_global(node)) return node.outputs();
  // It is never folded, but shapes depend on it.
  if (node.op->name == "row_count" && dims_of(inputs[0]).known())
    return {scalar(static_cast<double>(dims_of(inputs[0])[0]), int32)};
  try {
    if (node.op->infer != nullptr) return apply_multi(*node.op, std::move(inputs), node.attributes);
  } catch (const ShapeError&) {  // NOLINT(bugprone-empty-catch): a run would say so.
  }
  Tensors outputs;
  for (const Type& type : node.types) outputs.push_back(as_declared(type));
  return outputs;
}

Tensors Measures::measure_bodies(const Node& node, const Tensors& inputs) {
  const int axis = node.is(loop_op) ? static_cast<int>(loop_spec(node).axis) : -1;
  std::vector<std::optional<Dims>> largest(node.types.size());
  for (const Body& body : node.bodies) {
    Tensors arguments;
    for (std::size_t i = 0; i < body.parameters.size(); ++i) {
      const Link& link = body.sources[i];
      const Tensor& input = inputs[link.place];
      const bool is_sliced = link.turns == Link::Turns::sliced;
      if (link.entry != Link::whole || (is_sliced && axis < 0)) {
        arguments.push_back(as_declared(type_of(body.parameters[i])));
      } else if (link.turns == Link::Turns::alike) {
        arguments.push_back(input);
      } else {
        const Dims& shape = dims_of(input);
        arguments.push_back(
            make_placeholder({input.dtype(), is_sliced ? shape.without(axis) : shape}));
      }
    }
    const Tensors results = measure(body, arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Link& link = body.targets[i];
      const bool is_stacked = link.turns == Link::Turns::sliced;
      if (link.entry != Link::whole || link.turns == Link::Turns::factor) continue;
      Dims shape = dims_of(results[i]);
      if (is_stacked && (axis < 0 || !shape.ranked())) continue;
      if (is_stacked) {
        const auto& turns = node_of(inputs[1]).known;
        shape =
            shape.with_inserted(axis, turns ? turns->astype(int64).item<Index>() : unknown_size);
      }
      std::optional<Dims>& kept = largest[link.place];
      if (!kept || !kept->known() || (shape.known() && shape.size() > kept->size())) kept = shape;
    }
  }
  Tensors outputs;
  for (std::size_t i = 0; i < largest.size(); ++i) {
    Type type = node.types[i];
    type.shape = largest[i].value_or(type.shape);
    outputs.push_back(as_declared(type));
  }
  return outputs;
}

Tensor Measures::as_declared(Type type) const {
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    if (counts_rows(type.shape[axis])) type.shape[axis] = rows_;
  }
  return make_placeholder(type);
}

}  // namespace switchyard::detail
