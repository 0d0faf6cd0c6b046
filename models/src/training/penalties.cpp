#include "training/penalties.hpp"

#include <cmath>

namespace switchyard::detail {
namespace {

template <class T>
double penalty_of(const Weight& weight, std::span<const T> values) {
  double penalty = 0;
  for (const T w : values) penalty += weight.l1 * std::abs(w) + weight.l2 * w * w;
  return penalty;
}

// A null `given` counts as zeros.
template <class T>
void add_slopes(const Weight& weight, std::span<const T> values, const T* given, T* sum) {
  const auto l1 = static_cast<T>(weight.l1);
  const auto l2 = static_cast<T>(2 * weight.l2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    sum[i] = (given != nullptr ? given[i] : 0) + l2 * values[i] + (values[i] > 0 ? l1 : 0) -
             (values[i] < 0 ? l1 : 0);
  }
}

}  // namespace

void* Penalties::buffer_for(const WeightGradient& gradient) {
  const Weight& weight = *gradient.slots->weight;
  Array& buffer = gradient_buffers_[&weight];
  if (buffer.size() < gradient.count()) {
    // The number of a sparse table's rows differs from step to step.
    buffer =
        Array::zeros({std::min(2 * gradient.count(), weight.value.size())}, weight.value.dtype());
  }
  return buffer.mutable_data();
}

void Penalties::add_to(Outcome& outcome, bool training) {
  for (const std::size_t position : outcome.penalized) {
    WeightGradient& gradient = outcome.gradients[position];
    const Weight& weight = *gradient.slots->weight;
    visit_real(weight.value.dtype(), [&]<class T>(T) {
      const auto* given = static_cast<const T*>(gradient.values);
      auto* sum = static_cast<T*>(training ? buffer_for(gradient) : nullptr);
      gradient.for_each_run([&](Index in_weight, Index in_values, Index count) {
        const std::span<const T> values = weight.value.values<T>().subspan(in_weight, count);
        outcome.loss += penalty_of(weight, values);
        if (training)
          add_slopes(weight, values, given != nullptr ? given + in_values : given, sum + in_values);
      });
      if (training) gradient.values = sum;
    });
  }
}

}  // namespace switchyard::detail
