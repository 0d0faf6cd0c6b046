// Every step pays for one quick look, which shows that all gradients are of an ordinary size. Only
// one that may not be is then worked out exactly.
#include "optimizers/gradient_check.hpp"

#include <atomic>
#include <limits>

#include "kernels/magnitude.hpp"

namespace switchyard::detail {
namespace {

// A float of this size can be squared, and added to any finite float, without overflowing.
constexpr double ordinary_size = 1e18;

Index values_in(const WeightGradient& gradient) {
  return gradient.factor_rows > 0 ? gradient.factors().size() : gradient.count();
}

// No element of the gradient is larger. NaN if one may be NaN.
double bound_of(const WeightGradient& gradient) {
  if (gradient.factor_rows > 0) return gradient.factors().bound();
  return largest_magnitude(gradient.values, gradient.slots->weight->value.dtype(),
                           gradient.count());
}

// Each thread reads what it is likely to have written, which is still in its cache: its rows of a
// large gradient, and a run of the small ones, as of branches that ran side by side.
bool are_within(std::span<const WeightGradient> gradients, double size, Threads& threads) {
  Index total = 0;
  for (const WeightGradient& gradient : gradients) total += values_in(gradient);
  const Index parts = threads.count_for(16 * total);
  const auto is_within = [&](const WeightGradient& gradient) { return bound_of(gradient) <= size; };
  if (parts == 1) return std::ranges::all_of(gradients, is_within);

  std::atomic<bool> all_are_within = true;
  threads.for_each(parts, [&](Index part, int /*lane*/) {
    bool holds = true;
    Index before = 0;
    for (const WeightGradient& gradient : gradients) {
      const Index count = values_in(gradient);
      if (gradient.factor_rows == 0 && 8 * parts * count > total) {
        const DType dtype = gradient.slots->weight->value.dtype();
        const Index begin = count * part / parts;
        holds &= largest_magnitude(as_bytes(gradient.values) + begin * bytes_of(dtype), dtype,
                                   count * (part + 1) / parts - begin) <= size;
      } else if (before * parts >= total * part && before * parts < total * (part + 1)) {
        holds &= is_within(gradient);
      }
      before += count;
    }
    if (!holds) all_are_within = false;
  });
  return all_are_within;
}

// The largest magnitude in the gradient, with what has been accumulated; infinity for NaN.
double exact_size_of(const WeightGradient& gradient, Threads& lane) {
  double largest = 0;
  const auto meet = [&](double value) {
    largest = std::max(largest, std::isnan(value) ? HUGE_VAL : std::abs(value));
  };
  const WeightSlots& entry = *gradient.slots;
  const Array& weight = entry.weight->value;
  if (gradient.factor_rows > 0) {
    for_gradient_tiles(gradient.factors(), 0, weight.size(), lane,
                       [&](const float* tile, Index begin, Index end) {
                         meet(largest_magnitude(tile, float32, end - begin));
                       });
    return largest;
  }
  visit_real(weight.dtype(), [&]<class T>(T) {
    const auto* values = static_cast<const T*>(gradient.values);
    const auto* sums = static_cast<const T*>(entry.accumulated.data());
    gradient.for_each_run([&](Index in_weight, Index in_values, Index count) {
      for (Index i = 0; i < count; ++i)
        meet(values[in_values + i] + (entry.has_accumulated ? sums[in_weight + i] : 0));
    });
  });
  return largest;
}

}  // namespace

std::string fault_in_gradients(std::span<const WeightGradient> gradients,
                               const GradientLimit& limit, Index accumulation, Threads& threads) {
  const double factor = std::max(limit.factor, 1.0);
  const double safe_size = ordinary_size / factor;
  if (are_within(gradients, safe_size, threads)) return {};

  for (const WeightGradient& gradient : gradients) {
    if (bound_of(gradient) <= safe_size) continue;
    const Weight& weight = *gradient.slots->weight;
    const double size = exact_size_of(gradient, threads.lane(0));
    if (std::isinf(size)) return fmt::format("the gradient of \"{}\" is not finite", weight.name);
    const double mean = size / static_cast<double>(accumulation);
    const double most = visit_real(
        weight.value.dtype(), []<class T>(T) -> double { return std::numeric_limits<T>::max(); });
    if (mean * factor > most || (limit.is_squared && mean * mean > most))
      return fmt::format("the gradient of \"{}\" would overflow the optimizer", weight.name);
  }
  return {};
}

}  // namespace switchyard::detail
