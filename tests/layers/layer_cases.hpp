#pragma once
// The table of layer cases. Each goes through one check: its output shape, a round trip of its
// configuration, a training step, and use inside a per-row branch. Another test fails if any
// registered layer has no case.

#include "support/support.hpp"

namespace switchyard::tests {

struct LayerCase {
  // Called several times; each call makes a new layer.
  std::function<Layer()> make;
  std::vector<Shape> inputs;  // Of one row.
  Shape output;               // Of one row of the first output.
  // If not 0, the inputs are int32 below this bound.
  int id_bound = 0;
  // The inputs are texts of a few of the words "a", "b" and "c".
  bool takes_texts = false;
};

// At namespace scope: `const AddLayerCases cases([] { return std::vector<LayerCase>{...}; });`
struct AddLayerCases {
  explicit AddLayerCases(std::vector<LayerCase> (*make)());
};

std::vector<LayerCase> layer_cases();

// A case's inputs, symbolic and concrete.
struct CaseInputs {
  static constexpr int rows = 5;

  explicit CaseInputs(const LayerCase& c);
  Model model_of(const Layer& layer) const { return {inputs, layer.call(inputs)[0]}; }
  Array predict(const Layer& layer) const { return model_of(layer).predict(arrays)[0]; }

  Tensors inputs;
  std::vector<Array> arrays;
};

}  // namespace switchyard::tests
