#pragma once

#include "graph/leaves.hpp"
#include "kernels/factored.hpp"
#include "optimizers/row_sums.hpp"
#include "optimizers/update.hpp"

namespace switchyard::detail {

// For each row of a sparse table, what WeightSlots has for a whole weight.
struct RowSlots {
  Array steps{};            // int64.
  Array has_accumulated{};  // boolean, with gradient_accumulation_steps.
  std::vector<Index> accumulated_ids{};
  RowSums taken{};
};

// What an optimizer keeps for one weight. Arrays that are not in use are empty.
struct WeightSlots {
  void reset() { *this = {variable, weight, position, std::vector<Array>(slots.size())}; }
  Index width() const { return weight->value.shape()[1]; }  // Of a sparse table.

  Variable variable;
  Weight* weight = nullptr;
  std::size_t position = 0;  // Among the optimizer's entries.
  std::vector<Array> slots;  // As many as the rule has.
  Index steps = 0;           // Updates of this weight.
  bool is_allocated = false;
  Array average{};      // With use_ema.
  Array accumulated{};  // With gradient_accumulation_steps.
  bool has_accumulated = false;
  std::shared_ptr<RowSlots> rows{};  // Of a sparse table, once it is allocated.
};

struct WeightGradient {
  // Its values are null if there are no rows.
  static WeightGradient of_rows(WeightSlots& table, const RowSums& sums) {
    return {&table, sums.ids().empty() ? nullptr : sums.values(), 0, sums.ids()};
  }

  Factors factors() const {
    const Shape& shape = slots->weight->value.shape();
    return {static_cast<const float*>(values), factor_rows, shape[0], shape[1]};
  }
  // The elements of the weight that it covers.
  Index count() const {
    return ids.empty() ? slots->weight->value.size() : std::ssize(ids) * slots->width();
  }
  // Calls visit(offset in the weight, offset in the values, count) for each run of those.
  template <class Visit>
  void for_each_run(const Visit& visit) const {
    if (ids.empty()) return visit(Index{0}, Index{0}, count());
    const Index width = slots->width();
    for (Index i = 0; i < std::ssize(ids); ++i) visit(ids[i] * width, i * width, width);
  }
  // For a sparse table, whose gradient may also be whole.
  Index row_count() const { return count() / slots->width(); }
  Index id_of(Index row) const { return ids.empty() ? row : ids[row]; }

  WeightSlots* slots;
  const void* values;     // In the weight's dtype.
  Index factor_rows = 0;  // Not 0 if the values are factors.
  // Not empty if the values are just these rows of a sparse table. No id occurs twice.
  std::span<const Index> ids{};
};

}  // namespace switchyard::detail
