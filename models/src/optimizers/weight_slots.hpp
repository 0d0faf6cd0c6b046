#pragma once

#include "graph/leaves.hpp"
#include "kernels/factored.hpp"
#include "optimizers/update.hpp"

namespace switchyard::detail {

// What an optimizer keeps for one weight. Arrays that are not in use are empty.
struct WeightSlots {
  Variable variable;
  Weight* weight = nullptr;
  Index steps = 0;  // Updates of this weight.
  bool is_allocated = false;
  std::array<Array, most_slots> slots{};
  Array average{};      // With use_ema.
  Array accumulated{};  // With gradient_accumulation_steps.
  bool has_accumulated = false;
};

struct WeightGradient {
  Factors factors() const {
    const Shape& shape = slots->weight->value.shape();
    return {static_cast<const float*>(values), factor_rows, shape[0], shape[1]};
  }

  WeightSlots* slots;
  const void* values;     // In the weight's dtype.
  Index factor_rows = 0;  // Not 0 if the values are factors.
};

}  // namespace switchyard::detail
