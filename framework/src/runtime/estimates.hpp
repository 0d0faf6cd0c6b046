#pragma once
// Rough costs, known before a run. Sizes that are unknown, rows aside, count as 1.

#include "passes/measure.hpp"
#include "runtime/plan.hpp"

namespace switchyard::detail {

// In operations.
Index work_per_row(const Node& node);

// Enough for any route through inputs of at most `rows` rows. Other free sizes count as 1, unless
// `largest` has them.
struct MemoryEstimate {
  MemoryEstimate(const Plan& plan, Index rows, const Measures* largest = nullptr);

  Index first_lane;
  Index other_lanes;  // They run only branches, side by side.
};

}  // namespace switchyard::detail
