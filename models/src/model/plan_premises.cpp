#include "model/plan_premises.hpp"

namespace switchyard::detail {

PlanPremises::PlanPremises(ModelImpl& model) {
  add_revision(model);
  visit_nested(model.graph().function, [&](const Node& node) {
    if (const LayerCall* call = layer_call(node)) add_layer(call->layer);
  });
}

void PlanPremises::add_layers_of_objective(const Function& scoring) {
  visit_nested(scoring, [&](const Node& node) {
    const LayerCall* call = layer_call(node);
    if (call == nullptr) return;
    add_layer(call->layer);
    // Unlike a model's graph, a loss is traced again for each plan, and sees layers added since.
    if (const auto* model = layer_as<ModelImpl>(call->layer)) add_revision(*model);
  });
}

void PlanPremises::add_weights(const std::vector<Variable>& weights) {
  for (const Variable& weight : weights) weights_.emplace_back(weight, weight.trainable());
}

void PlanPremises::add_revision(const ModelImpl& model) {
  revisions_.emplace_back(model.revision(), *model.revision());
}

void PlanPremises::add_layer(const Layer& layer) {
  const auto* builtin = layer_as<BuiltinLayer>(layer);
  if (builtin != nullptr && builtin->freezes_to_inference())
    layers_.emplace_back(layer, layer.trainable());
}

bool PlanPremises::hold() {
  for (const auto& [revision, seen] : revisions_) {
    if (*revision != seen) return false;
  }
  const std::uint64_t version = trainable_version();
  if (version == checked_version_) return true;
  const auto is_unchanged = [](const auto& flag) { return flag.first.trainable() == flag.second; };
  if (!std::ranges::all_of(layers_, is_unchanged) || !std::ranges::all_of(weights_, is_unchanged))
    return false;
  checked_version_ = version;
  return true;
}

}  // namespace switchyard::detail
