#include "files/layout.hpp"

#include "catalog/catalog.hpp"
#include "core/traced.hpp"

namespace switchyard::detail {
namespace {

Children with_folders(Children children) {
  FolderNames names;
  for (LayerState::Child& child : children) {
    if (child.slot.empty()) child.slot = names.next(state_of(child.layer).class_name);
  }
  return children;
}

class PlaceWalk {
 public:
  explicit PlaceWalk(const Folders& folders) : folders_(folders) {}

  void visit(const Layer& layer, const std::string& path) {
    if (!seen_.insert(identity(layer)).second) return;
    const std::size_t position = places.size();
    places.push_back({path, layer, state_of(layer).weights});
    for (const LayerState::Child& child : children_of(layer, folders_))
      visit(child.layer, path + child.slot + "/");
    places[position].end = places.size();
  }

  std::vector<Place> places;

 private:
  const Folders& folders_;
  std::unordered_set<const LayerImpl*> seen_;
};

}  // namespace

std::string FolderNames::next(const std::string& class_name) {
  // Keras goes by the name of the Python class, which it exports under another.
  const std::string stem =
      snake_case(class_name == "GroupQueryAttention" ? "GroupedQueryAttention" : class_name);
  const Index number = counts_[stem]++;
  return number == 0 ? "layers/" + stem : fmt::format("layers/{}_{}", stem, number);
}

bool is_recurrent(const Layer& layer) {
  const std::string& name = state_of(layer).class_name;
  return makes_own_weights(layer) &&
         (name == "SimpleRNN" || name == "LSTM" || name == "GRU" || name == "Bidirectional" ||
          name == "RNN" || name.starts_with("ConvLSTM"));
}

bool makes_own_weights(const Layer& layer) {
  return layer_as<BuiltinLayer>(layer) != nullptr && layer_as<TracedLayer>(layer) == nullptr &&
         layer_as<ModelImpl>(layer) == nullptr;
}

Children children_of(const Layer& layer, const Folders& folders) {
  const auto found = folders.find(identity(layer));
  return found != folders.end() ? found->second : with_folders(state_of(layer).children);
}

void reorder(Children& children, const Children& first) {
  std::unordered_map<const LayerImpl*, std::size_t> ranks;
  for (const Children* list : {&first, &std::as_const(children)}) {
    for (const LayerState::Child& child : *list) ranks.emplace(identity(child.layer), ranks.size());
  }
  std::ranges::stable_sort(children, {},
                           [&](const auto& child) { return ranks.at(identity(child.layer)); });
}

std::vector<Place> places_of(const Layer& root, const Folders& folders) {
  PlaceWalk walk(folders);
  walk.visit(root, "");
  TensorSet placed;
  // Keras looks for a weight under the layer that made it, whoever else uses it.
  for (const bool makers : {true, false}) {
    for (Place& place : walk.places) {
      if (makes_own_weights(place.layer) != makers) continue;
      std::erase_if(place.variables, [&](const Variable& v) { return !placed.insert(v).second; });
      if (makers || layer_as<ModelImpl>(place.layer) != nullptr) continue;
      // The order of a custom layer's weights in Keras.
      const std::vector<Variable>& list = state_of(place.layer).learned;
      const TensorSet learned(list.begin(), list.end());
      std::ranges::stable_partition(place.variables,
                                    [&](const Variable& v) { return learned.contains(v); });
    }
  }
  for (Place& place : walk.places) {
    const LayerState& state = state_of(place.layer);
    if (state.class_name != "SpectralNormalization" || !makes_own_weights(place.layer)) continue;
    if (!place.variables.empty())
      place.variables.insert(place.variables.begin(), state.children[0].layer.weights()[0]);
  }
  return std::move(walk.places);
}

std::vector<Variable> variables_in(std::span<const Place> places) {
  std::vector<Variable> variables;
  TensorSet seen;
  for (const Place& place : places) {
    std::ranges::copy_if(place.variables, std::back_inserter(variables),
                         [&](const Variable& variable) { return seen.insert(variable).second; });
  }
  return variables;
}

Survey::Survey(const Model& model, Order order) {
  std::vector<Layer> layers{model};
  std::vector<const Function*> pending{&impl_of(model).graph().function};
  while (!pending.empty()) {
    const Function* function = pending.back();
    pending.pop_back();
    visit_nested(*function, [&](const Node& node) {
      const LayerCall* call = layer_call(node);
      if (call == nullptr) return;
      if (node.inputs.size() > call->arguments) capturing_.insert(identity(call->layer));
      Nodes& calls = calls_[identity(call->layer)];
      calls.push_back(&node);
      if (calls.size() > 1) return;
      layers.push_back(call->layer);
      if (auto* nested = layer_as<ModelImpl>(call->layer)) {
        if (layer_as<FunctionalImpl>(call->layer) != nullptr)
          pending.push_back(&nested->graph().function);
      } else if (const auto* traced = layer_as<TracedLayer>(call->layer)) {
        for (const Trace& recorded : traced->traces()) pending.push_back(&recorded.body);
      }
    });
  }
  for (const Layer& layer : layers) {
    if (makes_own_weights(layer) && !is_recorded(layer)) continue;
    // A child that only another model calls would have no weights after loading.
    Children children = state_of(layer).children;
    std::erase_if(children, [&](const auto& child) { return calls_of(child.layer).empty(); });
    auto* inner = layer_as<FunctionalImpl>(layer);
    if (order == Order::of_saved_graph && inner != nullptr) {
      Children called;
      for (const Node* node : keras_order(inner->graph().function)) {
        if (const LayerCall* call = layer_call(*node)) called.push_back({"", call->layer});
      }
      reorder(children, called);
    }
    folders_[identity(layer)] = with_folders(std::move(children));
  }
}

const Nodes& Survey::calls_of(const Layer& layer) const {
  static const Nodes& none = *new Nodes();  // Outlives the host's static objects.
  const auto found = calls_.find(identity(layer));
  return found != calls_.end() ? found->second : none;
}

bool Survey::has_captures(const Layer& layer) const { return capturing_.contains(identity(layer)); }

bool Survey::is_recorded(const Layer& layer) const {
  if (has_captures(layer) || layer_as<TracedLayer>(layer) != nullptr) return true;
  return layer_as<ModelImpl>(layer) == nullptr && !is_registered(layer);
}

}  // namespace switchyard::detail
