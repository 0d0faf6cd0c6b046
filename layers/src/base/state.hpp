#pragma once

#include <functional>
#include <switchyard/layer.hpp>
#include <unordered_set>

#include "core/access.hpp"
#include "graph/function.hpp"
#include "weights/penalty.hpp"

namespace switchyard::detail {

// Gives a new weight its array in place of the initializer. A loader uses one to check sizes before
// anything is allocated, and to skip the draws.
using WeightSource = std::function<Array(const WeightOptions&)>;

class Config;

// Stands between a built-in layer and its calls, where a file gives the layer another meaning than
// ours. `run` builds and calls the layer itself.
using RunLayer = std::function<Tensors(const Tensors& inputs)>;
using CallAdapter = Tensors (*)(const Layer& layer, const Tensors& inputs,
                                const CallOptions& options, const RunLayer& run);

// What every layer has, behind the public LayerImpl.
struct LayerState {
  struct Child {
    std::string slot;  // Its folder in a Keras weights file, if it has a fixed one.
    Layer layer;
  };

  std::string name;
  std::string class_name;  // For summaries and messages.
  bool trainable = true;
  bool built = false;
  std::vector<Variable> weights;  // Its own, in Keras's order.
  std::vector<Variable> learned;  // Those of them that follow `trainable`.
  // Of those that add_weight made, in that order, so that a seeded copy draws alike.
  std::vector<std::pair<Tensor, Initializer>> initializers;
  std::vector<Variable> tables;  // Filled from its settings, so not among the weights.
  std::vector<Child> children;
  std::unordered_set<const LayerImpl*> known_children;
  Regularizer activity_regularizer;
  Tensors added_losses;                             // Of the call in progress.
  std::weak_ptr<const WeightSource> weight_source;  // Expires with the loader that set it.
  std::vector<CallAdapter> adapters;                // The outermost first.
  // The penalties and constraints in its file that we lack. They stop training, and are saved.
  std::shared_ptr<const Config> lacking_settings;

  // Without a source, the values come from `draw`.
  Variable add_weight(const WeightOptions& options, const std::function<Array()>& draw);
  // Does nothing if `layer` is a child already.
  void add_child(const Layer& layer, std::string slot = {});
  // The same, and a frozen parent freezes a new child.
  void adopt(const Layer& layer);

  bool penalizes_activity() const { return has_penalty(activity_regularizer); }
};

struct LayerAccess {
  static LayerImpl& impl(const Layer& layer);

  static LayerState& state(const LayerImpl& impl) { return *impl.state_; }
};

inline LayerState& state_of(const Layer& layer) {
  return LayerAccess::state(LayerAccess::impl(layer));
}

// Null unless the layer is a T.
template <class T>
T* layer_as(const Layer& layer) {
  return dynamic_cast<T*>(&LayerAccess::impl(layer));
}

// `Dense "dense_1"`, for messages.
std::string describe(const Layer& layer);
// `stem`, or with the next free number after it.
std::string unique_name(const std::string& stem);
// Visits a layer and all inside it, each once, parents first.
void visit_layers(const Layer& layer, const std::function<void(const Layer&)>& visit);

}  // namespace switchyard::detail
