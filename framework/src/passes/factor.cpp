#include "graph/bodies.hpp"
#include "ops/dense.hpp"
#include "passes/optimizing.hpp"

namespace switchyard::detail {
namespace {

// Follows results back to the nodes that make them, through bodies, while nothing else reads them.
class FactorSearch {
 public:
  // Some results of a function, each with the number by which the caller knows it.
  using Candidates = std::vector<std::pair<std::size_t, std::size_t>>;

  void search(const Ordering& ordering, const Candidates& candidates) {
    const std::vector<int> uses = ordering.count_uses();
    std::unordered_map<const Node*, std::unordered_map<int, std::size_t>> outputs_of_bodies;
    for (const auto& [result, number] : candidates) {
      const Tensor& gradient = ordering.function().results[result];
      if (uses[ordering.results()[result]] != 1) continue;
      if (!node_of(gradient).bodies.empty()) {
        outputs_of_bodies[&node_of(gradient)][output_of(gradient)] = number;
      } else if (can_stay_in_factors(gradient)) {
        makers.insert(&node_of(gradient));
        found.push_back(number);
      }
    }
    for (const Node* node : ordering.nodes()) {
      if (node->bodies.empty() || node->op->bodies->repeats) continue;
      if (const auto outputs = outputs_of_bodies.find(node); outputs != outputs_of_bodies.end())
        search_bodies(*node, outputs->second);
    }
  }

  std::unordered_set<const Node*> makers;
  std::vector<std::size_t> found;

 private:
  void search_bodies(const Node& node, const std::unordered_map<int, std::size_t>& outputs) {
    std::vector<int> givers(node.types.size());
    for (const Body& body : node.bodies) {
      for (const Link& target : body.targets) ++givers[target.place];
    }
    for (const Body& body : node.bodies) {
      Candidates candidates;
      for (std::size_t i = 0; i < body.targets.size(); ++i) {
        const auto output = outputs.find(body.targets[i].place);
        if (output != outputs.end() && givers[output->first] == 1)
          candidates.emplace_back(i, output->second);
      }
      if (!candidates.empty()) search(Ordering(body), candidates);
    }
  }
};

}  // namespace

Function factor_gradients(const Function& function, std::vector<bool>& eligible) {
  FactorSearch::Candidates candidates;
  for (std::size_t i = 0; i < eligible.size(); ++i) {
    if (eligible[i] && is_worth_factoring(type_of(function.results[i])))
      candidates.emplace_back(i, i);
    eligible[i] = false;
  }
  if (candidates.empty()) return function;
  const Ordering ordering(function);
  FactorSearch factors;
  factors.search(ordering, candidates);
  for (const std::size_t result : factors.found) eligible[result] = true;
  return edited_throughout(ordering, [&](const Node& node, const Tensors& inputs) {
    if (!factors.makers.contains(&node)) return Tensors();
    const std::shared_ptr<Node> copy = copy_node(node, inputs);
    copy->attributes = allowing_factors(node);
    return copy->outputs();
  });
}

}  // namespace switchyard::detail
