#pragma once

#include "optimizers/optimizer.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {

// What a batch asks of the model, none of it applied yet. It points into the executor that ran.
struct Outcome {
  // Keeps the memory.
  void clear() {
    loss = 0;
    gradients.clear();
    penalized.clear();
    effects.named_losses.clear();
    effects.updates.clear();
    fault.clear();
  }

  double loss = 0;
  // Of the weights that got one or owe a penalty. The latter may have null values until it is
  // added.
  std::vector<WeightGradient> gradients;
  std::vector<std::size_t> penalized;  // Positions in `gradients`.
  Effects effects;
  std::string fault;  // Names a new statistic or state that is not finite.
};

}  // namespace switchyard::detail
