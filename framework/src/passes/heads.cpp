#include <switchyard/ops/activations.hpp>

#include "graph/edit.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

struct Head {
  Tensor (*logits_of)(const Tensor&);
  Tensor (*activate)(const Tensor&);
  int least_rank_per_row;  // A softmax along the rows would mix those of different branches.
};

constexpr std::array heads{
    Head{logits_of_softmax, [](const Tensor& x) { return ops::softmax(x); }, 2},
    Head{logits_of_sigmoid, ops::sigmoid, 1}};

bool ends_every_branch(const Head& head, const Node& node, std::size_t output) {
  const bool per_row = switch_spec(node).per_row;
  if (per_row && node.types[output].shape.rank() < head.least_rank_per_row) return false;
  return std::ranges::all_of(node.bodies, [&](const Function& body) {
    if (body.results.empty()) return true;
    const Tensor result = without_identities(body.results[output]);
    const auto is_result = [&](const Tensor& captured) {
      return without_identities(captured).is(result);
    };
    return head.logits_of(result).defined() && std::ranges::none_of(body.parameters, is_result);
  });
}

}  // namespace

Tensors activate_after_switch(const Node& node) {
  std::vector<const Head*> found(node.types.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    for (const Head& head : heads) {
      if (ends_every_branch(head, node, i)) found[i] = &head;
    }
  }
  if (std::ranges::count(found, nullptr) == std::ssize(found)) return node.outputs();

  const auto copy = copy_node(node, node.copy_of_inputs());
  for (Function& body : copy->bodies) {
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      if (found[i] != nullptr) body.results[i] = found[i]->logits_of(body.results[i]);
    }
  }
  Tensors outputs = copy->outputs();
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i] != nullptr) outputs[i] = found[i]->activate(outputs[i]);
  }
  return outputs;
}

}  // namespace switchyard::detail
