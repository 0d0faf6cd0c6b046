#pragma once

#include <functional>
#include <switchyard/layer.hpp>
#include <unordered_set>

#include "core/access.hpp"
#include "graph/function.hpp"

namespace switchyard::detail {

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
  std::vector<Child> children;
  std::unordered_set<const LayerImpl*> known_children;
  Regularizer activity_regularizer;
  Tensors added_losses;  // Of the call in progress.

  // Does nothing if `layer` is a child already.
  void add_child(const Layer& layer, std::string slot = {});
  // The same, and a frozen parent freezes a new child.
  void adopt(const Layer& layer, std::string slot = {});

  bool penalizes_activity() const {
    return parts_of(activity_regularizer).l1 != 0 || parts_of(activity_regularizer).l2 != 0;
  }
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

// While one exists on this thread, add_weight asks it for the first values instead of the
// initializer. A loader uses it to check sizes before anything is allocated, and to skip the draws.
class WeightSource {
 public:
  explicit WeightSource(std::function<Array(const WeightOptions&)> source);
  ~WeightSource();
  WeightSource(const WeightSource&) = delete;
  WeightSource& operator=(const WeightSource&) = delete;

  // Whether none exists, so that no model is being loaded on this thread.
  static bool is_idle();
  static Array initial_value(const WeightOptions& options);

 private:
  std::function<Array(const WeightOptions&)> source_;
  const WeightSource* outer_;
};

}  // namespace switchyard::detail
