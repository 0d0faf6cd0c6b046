#include "training/penalties.hpp"

#include <cmath>
#include <numeric>

#include "kernels/product.hpp"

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

// Gives the penalty, and adds its slopes to `slopes` unless that is null.
template <class T>
double orthogonal_penalty(const Weight& weight, T* slopes, std::vector<double>& scratch) {
  const Index rows = weight.value.shape()[0];
  const Index columns = weight.value.shape()[1];
  const bool by_columns = weight.orthogonal_by_columns;
  const Index count = by_columns ? columns : rows;
  const Index length = by_columns ? rows : columns;
  if (count < 2 || length == 0) return 0;
  const auto place = [&](Index i, Index k) {
    return by_columns ? k * columns + i : i * columns + k;
  };
  scratch.resize(count * (1 + 2 * length + count));
  double* norms = scratch.data();
  double* units = norms + count;
  double* pulls = units + count * length;
  double* cosines = pulls + count * length;

  const T* values = weight.value.values<T>().data();
  for (Index i = 0; i < count; ++i) {
    double squares = 0;
    for (Index k = 0; k < length; ++k) squares += std::pow(values[place(i, k)], 2);
    norms[i] = std::max(std::sqrt(squares), 1e-7);
    for (Index k = 0; k < length; ++k) units[i * length + k] = values[place(i, k)] / norms[i];
  }
  general_product<double>(
      {count, count, length, {units, length}, {units, length, true}, cosines, count});
  const double factor = weight.orthogonal / static_cast<double>(count * (count - 1));
  double sum = 0;
  for (Index i = 0; i < count; ++i) cosines[i * count + i] = 0;
  for (double& cosine : std::span(cosines, count * count)) {
    sum += std::abs(cosine);
    // Its slope: every pair occurs twice.
    if (cosine != 0) cosine = std::copysign(2 * factor, cosine);
  }
  if (slopes == nullptr) return factor * sum;

  general_product<double>({count, length, count, {cosines, count}, {units, length}, pulls, length});
  for (Index i = 0; i < count; ++i) {
    const double* unit = units + i * length;
    const double* pull = pulls + i * length;
    // A vector's length does not matter, so the part along it drops out.
    const double along = std::inner_product(unit, unit + length, pull, 0.0);
    for (Index k = 0; k < length; ++k)
      slopes[place(i, k)] += static_cast<T>((pull[k] - along * unit[k]) / norms[i]);
  }
  return factor * sum;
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
      if (weight.orthogonal != 0) outcome.loss += orthogonal_penalty(weight, sum, scratch_);
      if (training) gradient.values = sum;
    });
  }
}

}  // namespace switchyard::detail
