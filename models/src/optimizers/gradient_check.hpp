#pragma once
// Finds a gradient that would ruin a weight or a slot, before anything has changed.

#include <span>
#include <string>

#include "optimizers/weight_slots.hpp"

namespace switchyard::detail {

// What an update does to a gradient, which must not overflow either.
struct GradientLimit {
  double factor = 1;
  bool is_squared = false;
};

// Names the first gradient that is not finite or is beyond the limit; empty if there is none. The
// update takes the mean of `accumulation` gradients, whose sum so far is in the slots.
std::string fault_in_gradients(std::span<const WeightGradient> gradients,
                               const GradientLimit& limit, Index accumulation, Threads& threads);

}  // namespace switchyard::detail
