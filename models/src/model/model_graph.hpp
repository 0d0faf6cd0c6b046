#pragma once

#include <set>

#include "base/call.hpp"

namespace switchyard::detail {

struct ModelGraph {
  ModelGraph(const Tensors& inputs, const Tensors& outputs);

  Function function;  // Its results are the outputs, then their masks.
  MaskLayout layout;
  std::vector<std::string> input_names, output_names;

  Tensors outputs() const { return layout.restore(function.results); }
  Function without_masks() const;
};

// The name of the layer, Input or op that gives `x`.
std::string name_of_maker(const Tensor& x);
// `stem`, with a number if it is among `taken`, which it then joins.
std::string claim_name(const std::string& stem, std::set<std::string>& taken);

// The calls and ops of a graph of layers, without leaves, deepest first. Keras derives the places
// of weights in a file from this order. The calls of a shared layer stand together.
Nodes keras_order(const Function& graph);

}  // namespace switchyard::detail
