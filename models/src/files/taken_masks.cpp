#include "files/taken_masks.hpp"

#include "catalog/catalog.hpp"
#include "files/layout.hpp"
#include "model/run_order.hpp"

namespace switchyard::detail {
namespace {

bool is_one_of(const Layer& layer, std::initializer_list<std::string_view> classes) {
  return makes_own_weights(layer) && std::ranges::count(classes, state_of(layer).class_name) > 0;
}

// In prediction.
bool returns_its_input(const Layer& layer) {
  if (!is_registered(layer) || !state_of(layer).adapters.empty()) return false;
  if (is_one_of(layer, {"Activation"}))
    return write_builtin(layer).at("config").at("activation") == "linear";
  return is_one_of(layer, {"Identity", "GaussianNoise", "ActivityRegularization"}) ||
         state_of(layer).class_name.find("Dropout") != std::string::npos;
}

Tensors positional_inputs(const Node& call) {
  return layer_call(call)->unpack(call.copy_of_inputs()).first;
}

// Those of `inputs` that lose their masks.
Tensors taken_by(const Layer& layer, const Tensors& inputs) {
  if (is_one_of(layer, {"MultiHeadAttention"})) return inputs;
  if (const auto* model = layer_as<SequentialImpl>(layer)) {
    const auto first = std::ranges::find_if_not(model->chain(), returns_its_input);
    return first != model->chain().end() ? taken_by(*first, inputs) : Tensors();
  }
  auto* model = layer_as<FunctionalImpl>(layer);
  if (model == nullptr) return {};
  const Function& graph = model->graph().function;
  TakenMasks inside;
  for (const Node* node : sorted_nodes(graph)) {
    if (const LayerCall* call = layer_call(*node))
      inside.note_call(call->layer, positional_inputs(*node), node->outputs());
  }
  Tensors taken;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inside.include(graph.parameters.at(i))) taken.push_back(inputs[i]);
  }
  return taken;
}

}  // namespace

void TakenMasks::note_call(const Layer& layer, const Tensors& inputs, const Tensors& outputs) {
  if (inputs.size() == 1 && returns_its_input(layer)) sources_[outputs[0]] = source_of(inputs[0]);
  for (const Tensor& input : taken_by(layer, inputs)) taken_.insert(source_of(input));
}

Tensor TakenMasks::source_of(const Tensor& x) const {
  const auto found = sources_.find(x);
  return found != sources_.end() ? found->second : x;
}

// Keras hands a mask by name to any layer with a `mask` argument, so that one cannot be lost.
bool keras_would_lose_a_mask(const Function& graph) {
  TakenMasks taken;
  TensorSet made_without;
  const auto is_lost = [&](const Tensor& x) {
    return mask_of(x).defined() && (taken.include(x) || made_without.contains(x));
  };
  for (const Node* node : run_order(graph)) {
    const LayerCall* call = layer_call(*node);
    if (call == nullptr) continue;
    const Layer& layer = call->layer;
    const Tensors inputs = positional_inputs(*node);
    const bool takes_mask_by_name =
        is_recurrent(layer) || layer_as<ModelImpl>(layer) != nullptr ||
        is_one_of(layer, {"BatchNormalization", "Softmax", "TimeDistributed"});
    if (!takes_mask_by_name && std::ranges::any_of(inputs, is_lost)) {
      if (is_one_of(layer, {"MultiHeadAttention", "Multiply", "Maximum", "Minimum"})) return true;
      made_without.insert(node->output());
    }
    taken.note_call(layer, inputs, node->outputs());
  }
  return false;
}

}  // namespace switchyard::detail
