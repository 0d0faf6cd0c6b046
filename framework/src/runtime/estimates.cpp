#include "runtime/estimates.hpp"

#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

Index elements_with_rows(const Dims& shape, Index rows) {
  double count = 1;
  for (const Index size : shape)
    count *= static_cast<double>(size >= 0 ? size : is_rows(size) ? rows : 1);
  return static_cast<Index>(std::min(count, 1e12));
}

// The bytes that steps would take if they reused nothing, through their largest bodies.
class Bytes {
 public:
  Bytes(const Plan& plan, Index rows, const Measures* largest)
      : plan_(plan), rows_(rows), largest_(largest) {}

  Index of(const Routine& routine) const {
    Index total = of_slots(routine.parameters);
    for (const Step& step : routine.steps) total += of(step);
    return total;
  }

  // Only that of the steps whose bodies may run side by side.
  Index on_lanes(const Routine& routine) const {
    Index total = 0;
    for (const Step& step : routine.steps) {
      if (step.nest < 0) continue;
      total += plan_.nests[step.nest].may_use_lanes ? of(step) : largest(step, &Bytes::on_lanes);
    }
    return total;
  }

 private:
  Index of_slots(Range slots) const {
    Index total = 0;
    // The extra lines are for a block's header and rounding, and for an entry on a tape.
    for (const Type* type : slots.of(plan_.slots))
      total += elements_with_rows(shape_of(*type), rows_) * bytes_of(type->dtype) + 4 * cache_line;
    return total;
  }

  const Dims& shape_of(const Type& type) const {
    return largest_ != nullptr ? largest_->of(type) : type.shape;
  }

  Index of(const Step& step) const {
    if (step.nest < 0) return of_slots(step.outputs);
    const Index routed = elements_with_rows(shape_of(type_of(step.node->inputs[0])), rows_);
    return of_slots(step.outputs) + largest(step, &Bytes::of) +
           4 * cache_line * std::max(rows_, routed);
  }

  Index largest(const Step& step, Index (Bytes::*measure)(const Routine&) const) const {
    Index most = 0;
    for (const Routine& body : plan_.nests[step.nest].bodies)
      most = std::max(most, (this->*measure)(body));
    return most;
  }

  const Plan& plan_;
  Index rows_;
  const Measures* largest_;
};

Index with_room(Index bytes) {
  constexpr Index for_scratch = Index{8} << 20;
  constexpr Index most = Index{1} << 30;
  return std::min(most, 2 * bytes + for_scratch);
}

}  // namespace

// Each output element of a product costs a pass over one column of its weights.
Index work_per_row(const Node& node) {
  Index per_element = 8;
  for (const Tensor& input : node.inputs) {
    const Dims& weights = dims_of(input);
    if (is_global(node_of(input)) && weights.rank() >= 2)
      per_element += 2 * weights.product(0, weights.rank() - 1);
  }
  return elements_with_rows(node.types[0].shape, 1) * std::min<Index>(per_element, 1 << 20);
}

MemoryEstimate::MemoryEstimate(const Plan& plan, Index rows, const Measures* largest)
    : first_lane(with_room(Bytes(plan, rows, largest).of(plan.main))),
      other_lanes(with_room(Bytes(plan, rows, largest).on_lanes(plan.main))) {}

}  // namespace switchyard::detail
