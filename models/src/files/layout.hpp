#pragma once
// Where each weight of a model stands in a weights file.

#include "model/functional.hpp"
#include "model/sequential.hpp"

namespace switchyard::detail {

using Children = std::vector<LayerState::Child>;
// The layers inside a layer, each with its folder. A layer with no entry has its own children.
using Folders = std::unordered_map<const LayerImpl*, Children>;

inline const LayerImpl* identity(const Layer& layer) { return &LayerAccess::impl(layer); }

// Keras's folders for the layers of one model: "layers/dense", "layers/dense_1", ...
class FolderNames {
 public:
  std::string next(const std::string& class_name);

 private:
  std::map<std::string, Index> counts_;
};

// Whether a layer makes its weights from its settings. The others adopt the variables that they
// use.
bool makes_own_weights(const Layer& layer);
bool is_recurrent(const Layer& layer);

Children children_of(const Layer& layer, const Folders& folders);

// Puts the layers of `first` in front, in that order.
void reorder(Children& children, const Children& first);

struct Place {
  std::string path;  // Empty, or ending in a slash.
  Layer layer;
  std::vector<Variable> variables;
  std::size_t end = 0;  // The places before this position, and after this one, are inside it.
  // The path of each variable, where keys and not positions tell.
  std::optional<std::vector<std::string>> datasets{};
};

// Every layer and every weight once, parents first, which is also the order of optimizer slots.
// The states of stateful layers are left out. As in Keras, SpectralNormalization repeats the
// kernel.
std::vector<Place> places_of(const Layer& root, const Folders& folders);
// Each once.
std::vector<Variable> variables_in(std::span<const Place> places);

// What a model's graph says about its layers.
class Survey {
 public:
  // These differ only for a model from a Keras file, where one op may have become several: it
  // keeps the order of that file, but Keras derives a new one from the graph that we write.
  enum class Order : std::uint8_t { of_model, of_saved_graph };

  Survey(const Model& model, Order order);

  const Nodes& calls_of(const Layer& layer) const;
  // Whether any call uses a tensor that was not passed to it.
  bool has_captures(const Layer& layer) const;
  // Whether the layer is saved as ops rather than as settings.
  bool is_recorded(const Layer& layer) const;
  const Folders& folders() const { return folders_; }

 private:
  std::unordered_map<const LayerImpl*, Nodes> calls_;
  std::unordered_set<const LayerImpl*> capturing_;
  Folders folders_;
};

}  // namespace switchyard::detail
