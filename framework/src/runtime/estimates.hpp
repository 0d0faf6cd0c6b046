#pragma once
// Rough costs, known before a run. Sizes that are unknown, rows aside, count as 1.

#include "runtime/plan.hpp"

namespace switchyard::detail {

// In operations.
Index work_per_row(const Node& node);

// Enough for any route through inputs of at most `rows` rows.
struct MemoryEstimate {
  MemoryEstimate(const Plan& plan, Index rows);

  Index first_lane;
  Index other_lanes;  // They run only branches, side by side.
};

}  // namespace switchyard::detail
