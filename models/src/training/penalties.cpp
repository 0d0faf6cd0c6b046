#include "training/penalties.hpp"

#include <cmath>

namespace switchyard::detail {
namespace {

template <class T>
double penalty_of(const Weight& weight) {
  double penalty = 0;
  for (const T w : weight.value.values<T>()) penalty += weight.l1 * std::abs(w) + weight.l2 * w * w;
  return penalty;
}

// A null `given` counts as zeros.
template <class T>
void add_gradient(const Weight& weight, const T* given, T* sum) {
  const std::span<const T> values = weight.value.values<T>();
  const auto l1 = static_cast<T>(weight.l1);
  const auto l2 = static_cast<T>(2 * weight.l2);
  for (std::size_t i = 0; i < values.size(); ++i) {
    sum[i] = (given != nullptr ? given[i] : 0) + l2 * values[i] + (values[i] > 0 ? l1 : 0) -
             (values[i] < 0 ? l1 : 0);
  }
}

}  // namespace

void Penalties::add_to(Outcome& outcome, bool training) {
  for (const std::size_t position : outcome.penalized) {
    WeightGradient& gradient = outcome.gradients[position];
    const Weight& weight = *gradient.slots->weight;
    visit_real(weight.value.dtype(), [&]<class T>(T) {
      outcome.loss += penalty_of<T>(weight);
      if (!training) return;
      auto buffer = gradient_buffers_.find(&weight);
      if (buffer == gradient_buffers_.end()) {
        const Array zeros = Array::zeros(weight.value.shape(), weight.value.dtype());
        buffer = gradient_buffers_.emplace(&weight, zeros).first;
      }
      auto* sum = static_cast<T*>(buffer->second.mutable_data());
      add_gradient(weight, static_cast<const T*>(gradient.values), sum);
      gradient.values = sum;
    });
  }
}

}  // namespace switchyard::detail
