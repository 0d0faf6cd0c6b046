#include "graph/edit.hpp"
#include "ops/gather.hpp"
#include "ops/presence.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

// Where the terms of some gradients come from. Only sums and whole links take a list of rows, so
// the search follows just those, and only while nothing else reads the term.
struct Sources {
  Sources(const Ordering& ordering, Tensors pending) {
    const std::vector<int> uses = ordering.count_uses();
    while (!pending.empty()) {
      const Tensor gradient = std::move(pending.back());
      pending.pop_back();
      if (uses[ordering.number_of(gradient)] != 1) continue;
      const Node& node = node_of(gradient);
      if (!node.bodies.empty()) {
        outputs_of_bodies[&node].insert(output_of(gradient));
      } else if (is_gradient_of_rows(node)) {
        look_ups.insert(&node);
      } else if (const Tensors terms = terms_of(gradient); terms.size() > 1) {
        pending.insert(pending.end(), terms.begin(), terms.end());
      }
    }
  }

  std::unordered_set<const Node*> look_ups;
  std::unordered_map<const Node*, std::unordered_set<int>> outputs_of_bodies;
};

Tensors results_summed_into(const Body& body, const std::unordered_set<int>& outputs) {
  Tensors results;
  for (std::size_t i = 0; i < body.targets.size(); ++i) {
    const Link& target = body.targets[i];
    if (outputs.contains(target.place) && target.is_plain()) results.push_back(body.results[i]);
  }
  return results;
}

}  // namespace

Function list_gradient_rows(const Function& function, const Tensors& gradients) {
  if (gradients.empty()) return function;
  const Ordering ordering(function);
  const Sources sources(ordering, gradients);
  return edited(ordering, [&](const Node& node, const Tensors& inputs) {
    if (sources.look_ups.contains(&node)) return Tensors{as_row_list(node, inputs)};
    const auto outputs = sources.outputs_of_bodies.find(&node);
    if (outputs == sources.outputs_of_bodies.end()) return Tensors();
    const std::shared_ptr<Node> copy = copy_node(node, inputs);
    for (Body& body : copy->bodies)
      body.results = list_gradient_rows(body, results_summed_into(body, outputs->second)).results;
    return copy->outputs();
  });
}

}  // namespace switchyard::detail
