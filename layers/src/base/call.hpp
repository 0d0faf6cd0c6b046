#pragma once
// How the call of a layer stands in the graph.

#include "base/state.hpp"

namespace switchyard::detail {

// Handles as plain tensors: the values, then the masks of those that have one.
struct MaskLayout {
  std::vector<int> mask_positions;  // For each value; -1 for none.

  std::size_t values() const { return mask_positions.size(); }
  static std::pair<Tensors, MaskLayout> flatten(const Tensors& handles);
  Tensors restore(const Tensors& flat) const;
  bool operator==(const MaskLayout& other) const = default;
};

// The tensors of `options`, with their keywords. "initial_state" may repeat.
std::vector<std::pair<std::string, Tensor>> keyword_tensors(const CallOptions& options);

// The payload of a call node. Its inputs are the positional inputs, one tensor for each keyword,
// their masks, and then any captures. Its outputs are the layer's, then their masks.
struct LayerCall : CallSite {
  // CallOptions without the tensors.
  struct Flags {
    std::optional<bool> training{};
    bool return_attention_scores = false;
    bool use_causal_mask = false;
  };

  Layer layer;
  Flags flags;
  std::vector<std::string> keywords;
  MaskLayout inputs, outputs;

  std::size_t positional() const { return inputs.values() - keywords.size(); }
  // The arguments of the call, from tensors that stand for the node's inputs.
  std::pair<Tensors, CallOptions> unpack(const Tensors& tensors) const;
  std::optional<bool> fixed_training() const override;
};

// Null unless the node is the call of a layer.
const LayerCall* layer_call(const Node& node);

// Adopts the layers that `body` calls, and the variables that it uses and none of those owns.
void track_uses(LayerState& state, const Function& body);

// Copies a graph of layers onto other inputs by calling its layers again, so that they see the new
// shapes and masks.
Tensors call_again(const Function& graph, const Tensors& inputs);

}  // namespace switchyard::detail
