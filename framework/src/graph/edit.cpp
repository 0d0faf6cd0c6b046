#include "graph/edit.hpp"

#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

bool same_tensors(std::span<const Tensor> a, std::span<const Tensor> b) {
  return std::ranges::equal(a, b, TensorIdentity());
}

// `replaced` is undefined for each tensor that stays, so a node that no change reaches is only
// read.
Tensors edited_results(const Ordering& ordering, Tensors replaced, const Edit& edit,
                       const Pass& for_bodies) {
  replaced.resize(ordering.tensor_count());
  const auto is_replaced = [&](int number) { return replaced[number].defined(); };
  Tensors now;
  const auto bring_up_to_date = [&](std::span<const Tensor> tensors, std::span<const int> numbers) {
    now.clear();
    for (std::size_t i = 0; i < numbers.size(); ++i)
      now.push_back(is_replaced(numbers[i]) ? replaced[numbers[i]] : tensors[i]);
  };
  std::vector<int> uses_left = ordering.count_uses();
  for (std::size_t i = 0; i < ordering.size(); ++i) {
    const Node& node = *ordering.nodes()[i];
    const OriginScope scope(node);
    const bool is_reached = std::ranges::any_of(ordering.inputs(i), is_replaced);
    bring_up_to_date(node.inputs, ordering.inputs(i));
    // A node that an edit has absorbed then goes at once, and the next takes its warm memory.
    for (const int input : ordering.inputs(i)) {
      if (--uses_left[input] == 0) replaced[input] = {};
    }
    Tensors outputs = edit ? edit(node, now) : Tensors();
    if (outputs.empty() && for_bodies && !node.bodies.empty())
      outputs = with_bodies(node, now, for_bodies);
    if (outputs.empty() && is_reached) outputs = on_inputs(node, now);
    if (outputs.empty()) continue;
    std::copy_n(std::make_move_iterator(outputs.begin()), node.types.size(),
                replaced.begin() + ordering.first_output(i));
  }
  bring_up_to_date(ordering.function().results, ordering.results());
  return now;
}

// An input that has become a constant or a variable is visible in the body, where more may fold.
Function seeing_globals(const Body& body, const Tensors& inputs) {
  Tensors arguments = body.parameters;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const Link& source = body.sources[i];
    const bool is_whole = !source.by_rows && source.turns == Link::Turns::alike;
    if (is_whole && is_global(node_of(inputs[source.place]))) arguments[i] = inputs[source.place];
  }
  return {body.parameters,
          same_tensors(arguments, body.parameters) ? body.results : substituted(body, arguments)};
}

}  // namespace

Function edited(const Ordering& ordering, const Edit& edit, const Pass& for_bodies) {
  return {ordering.function().parameters, edited_results(ordering, {}, edit, for_bodies)};
}

Function edited_throughout(const Ordering& ordering, const Edit& edit) {
  return edited(ordering, edit,
                [&](const Ordering& body) { return edited_throughout(body, edit); });
}

Tensors substituted(const Function& function, const Tensors& arguments) {
  return edited_results(Ordering(function), arguments, {}, {});
}

std::shared_ptr<Node> copy_node(const Node& node, Tensors inputs) {
  const std::shared_ptr<Node> copy = new_node(*node.op, std::move(inputs));
  copy->attributes = node.attributes;
  copy->types = node.types;
  copy->bodies = node.bodies;
  copy->payload = node.payload;
  copy->known = node.known;
  copy->origin = node.origin;
  return copy;
}

Tensors on_inputs(const Node& node, Tensors inputs) {
  return same_tensors(inputs, node.inputs) ? node.outputs()
                                           : copy_node(node, std::move(inputs))->outputs();
}

Tensors with_bodies(const Node& node, const Tensors& inputs, const Pass& pass) {
  std::shared_ptr<Node> copy;
  for (std::size_t k = 0; k < node.bodies.size(); ++k) {
    Tensors results = pass(Ordering(seeing_globals(node.bodies[k], inputs))).results;
    if (same_tensors(results, node.bodies[k].results)) continue;
    if (!copy) copy = copy_node(node, inputs);
    copy->bodies[k].results = std::move(results);
  }
  return copy ? copy->outputs() : on_inputs(node, inputs);
}

}  // namespace switchyard::detail
