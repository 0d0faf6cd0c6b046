#pragma once
// Makes a function of whole sequences into one of pieces: see docs/architecture.md.

#include <optional>
#include <string>
#include <vector>

#include "graph/node.hpp"

namespace switchyard::detail {

struct StreamRequest {
  // Which inputs have steps on axis 1. If empty, the graph decides.
  std::vector<bool> has_steps{};
  Index max_history = 0;  // 0 means the inputs' fixed length, or else a default.
};

// Where a result has its steps.
struct StepAxis {
  int axis;
  bool holds_rows;  // Whether that axis has all of one row's steps, then all of the next one's.
};

struct Streamed {
  // Inlined. After the inputs, it takes the values that `initial_states` have at the start.
  Function function;
  std::vector<bool> has_steps;
  Tensors initial_states;  // The variables of stateful layers.
  std::vector<std::optional<StepAxis>> step_axes{};
};

// Throws an Error that names the layer if pieces could give other results than the whole does.
Streamed streamed(const Function& function, const std::vector<std::string>& input_names,
                  const StreamRequest& request);

}  // namespace switchyard::detail
