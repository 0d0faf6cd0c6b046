#include "graph/bodies.hpp"
#include "graph/edit.hpp"
#include "ops/gather.hpp"
#include "ops/presence.hpp"
#include "passes/lowering.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

using Listable = bool (*)(const Node&);

// Where the terms of some gradients come from. Only sums and whole links take a list of rows, so
// the search follows just those, and only while nothing else reads the term.
struct Sources {
  Sources(const Ordering& ordering, Tensors pending, Listable can_be_listed) {
    const std::vector<int> uses = ordering.count_uses();
    while (!pending.empty()) {
      const Tensor gradient = std::move(pending.back());
      pending.pop_back();
      if (uses[ordering.number_of(gradient)] != 1) continue;
      const Node& node = node_of(gradient);
      if (!node.bodies.empty()) {
        outputs_of_bodies[&node].insert(output_of(gradient));
      } else if (can_be_listed(node)) {
        look_ups.insert(&node);
      } else if (const Tensors terms = terms_of(gradient); terms.size() > 1) {
        pending.insert(pending.end(), terms.begin(), terms.end());
      }
    }
  }

  std::unordered_set<const Node*> look_ups;
  std::unordered_map<const Node*, std::unordered_set<int>> outputs_of_bodies;
};

Function with_lists(const Function& function, const Tensors& gradients, Listable can_be_listed) {
  if (gradients.empty()) return function;
  const Ordering ordering(function);
  const Sources sources(ordering, gradients, can_be_listed);
  return edited(ordering, [&](const Node& node, const Tensors& inputs) {
    if (sources.look_ups.contains(&node)) return Tensors{as_row_list(node, inputs)};
    const auto outputs = sources.outputs_of_bodies.find(&node);
    if (outputs == sources.outputs_of_bodies.end()) return Tensors();
    const std::shared_ptr<Node> copy = copy_node(node, inputs);
    for (Body& body : copy->bodies) {
      Tensors summed;
      for (std::size_t i = 0; i < body.targets.size(); ++i) {
        Link& target = body.targets[i];
        if (!outputs->second.contains(target.place) || !target.is_plain()) continue;
        target.stays_listed = true;
        summed.push_back(body.results[i]);
      }
      body.results = with_lists(body, summed, can_be_listed).results;
    }
    return copy->outputs();
  });
}

}  // namespace

Function list_gradient_rows(const Function& function, const Tensors& gradients) {
  return with_lists(function, gradients, is_gradient_of_rows);
}

Function list_entries_in_loops(const Ordering& ordering) {
  const auto edit = [](const Node& node, const Tensors& inputs) {
    if (node.bodies.empty() || !node.op->bodies->repeats) return Tensors();
    const std::shared_ptr<Node> copy = copy_node(node, inputs);
    Body& body = copy->bodies[0];
    Tensors summed;
    for (std::size_t i = 0; i < body.targets.size(); ++i) {
      const Link& target = body.targets[i];
      if (target.turns == Link::Turns::alike && target.entry == Link::whole && !target.stays_listed)
        summed.push_back(body.results[i]);
    }
    const Function listed = with_lists(body, summed, is_gradient_of_entries);
    body.results = list_entries_in_loops(Ordering(listed)).results;
    return copy->outputs();
  };
  return edited(ordering, edit, list_entries_in_loops);
}

}  // namespace switchyard::detail
