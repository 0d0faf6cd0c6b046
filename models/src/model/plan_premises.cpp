#include "model/plan_premises.hpp"

namespace switchyard::detail {

namespace {

void visit_called_layers(const Function& function, const std::function<void(const Layer&)>& visit) {
  for (const Node* node : sorted_nodes(function)) {
    const LayerCall* call = layer_call(*node);
    if (call != nullptr) visit(call->layer);
    // A layer adopts all that it calls.
    if (call != nullptr && state_of(call->layer).children.empty()) continue;
    for (const Function& body : node->bodies) visit_called_layers(body, visit);
  }
}

}  // namespace

PlanPremises::PlanPremises(ModelImpl& model) {
  add_revision(model);
  visit_called_layers(model.graph().function, [&](const Layer& layer) { add_layer(layer); });
}

void PlanPremises::add_layers_of_objective(const Function& scoring) {
  visit_called_layers(scoring, [&](const Layer& layer) {
    add_layer(layer);
    // Unlike a model's graph, a loss is traced again for each plan, and sees layers added since.
    if (const auto* model = layer_as<ModelImpl>(layer)) add_revision(*model);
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
