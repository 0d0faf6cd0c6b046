#include "training/update_order.hpp"

#include "model/model_impl.hpp"
#include "model/run_order.hpp"
#include "ops/effects.hpp"

namespace switchyard::detail {

UpdateOrder::UpdateOrder(const Function& graph) {
  TensorMap<std::size_t> first_ranks;
  rank_calls(graph, first_ranks);
}

// The updates inside one layer, switch or loop share a rank, and so keep the order that they ran
// in.
void UpdateOrder::rank_calls(const Function& graph, TensorMap<std::size_t>& first_ranks) {
  for (const Node* node : run_order(graph)) {
    const LayerCall* call = layer_call(*node);
    if (call != nullptr && layer_as<ModelImpl>(call->layer) != nullptr) {
      rank_calls(node->bodies[0], first_ranks);
      continue;
    }
    const std::size_t rank = ranks_.size();
    for (const Function& body : node->bodies) {
      visit_nested(body, [&](const Node& inner) {
        if (!inner.is(update_op) || is_state_update(inner)) return;
        ranks_.emplace(inner.origin.get(), rank);
        if (first_ranks.emplace(inner.inputs[1], rank).first->second != rank) matters_ = true;
      });
    }
  }
}

void UpdateOrder::sort(Effects& effects) const {
  if (!matters_) return;
  const auto rank_of = [&](const Effects::Update& update) {
    const auto found = ranks_.find(update.node->origin.get());
    return found != ranks_.end() ? found->second : 0;
  };
  std::vector<Effects::Update>& updates = effects.updates;
  for (auto next = updates.begin(); next != updates.end(); ++next) {
    std::rotate(std::ranges::upper_bound(updates.begin(), next, rank_of(*next), {}, rank_of), next,
                next + 1);
  }
}

}  // namespace switchyard::detail
