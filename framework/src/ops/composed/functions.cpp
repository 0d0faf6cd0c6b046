// Functions written in other ops, whose tuned kernels, gradients and saved forms they then have.
#include <cmath>
#include <numbers>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard {

using namespace detail;

Tensor ops::arctan2(const Tensor& y, const Tensor& x) {
  constexpr double pi = std::numbers::pi;
  // The ratio stays within 1, so that neither it nor its gradient overflows.
  const Tensor is_steep = ops::abs(y) > ops::abs(x);
  const Tensor larger = where(is_steep, y, x);
  const Tensor angle = arctan(where(is_steep, x, y) / where(larger == 0, 1, larger));
  const Tensor quarter = (1 - 2 * cast(y < 0, angle.dtype())) * (pi / 2);
  return where(is_steep, quarter - angle, where(x < 0, angle + 2 * quarter, angle));
}

Tensor ops::arcsin(const Tensor& x) {
  const Tensor real = as_real(x);
  return arctan2(real, ops::sqrt((1 - real) * (1 + real)));
}

Tensor ops::arccos(const Tensor& x) {
  const Tensor real = as_real(x);
  return arctan2(ops::sqrt((1 - real) * (1 + real)), real);
}

Tensor ops::arcsinh(const Tensor& x) {
  constexpr double huge = 1e8;  // From here on it grows as the logarithm does.
  const Tensor real = as_real(x);
  const Tensor size = where(real < 0, -real, real);
  const Tensor capped = where(size > huge, huge, size);
  const Tensor angle = ops::log1p(capped + square(capped) / (1 + ops::sqrt(1 + square(capped)))) +
                       ops::log(where(size > huge, size / huge, 1));
  return where(real < 0, -angle, angle);
}

Tensor ops::arccosh(const Tensor& x) {
  const Tensor excess = as_real(x) - 1;
  return ops::log1p(excess + ops::sqrt(excess) * ops::sqrt(excess + 2));
}

Tensor ops::arctanh(const Tensor& x) {
  const Tensor real = as_real(x);
  return (ops::log1p(real) - ops::log1p(-real)) / 2;
}

Tensor ops::logsumexp(const Tensor& x, const Axes& axes, bool keepdims) {
  const Tensor top = stop_gradient(max(x, axes, true));
  const Tensor shift = where(ops::isfinite(top), top, 0);
  return ops::log(sum(ops::exp(x - shift), axes, keepdims)) + sum(shift, axes, keepdims);
}

Tensor ops::norm(const Tensor& x, const Axes& axes, bool keepdims, double order) {
  require(!std::isnan(order), "norm: the order cannot be NaN");
  const Tensor real = as_real(x);
  if (order == 2) return ops::sqrt(sum(square(real), axes, keepdims));
  if (order == 0) return sum(cast(real != 0, real.dtype()), axes, keepdims);
  if (order == 1) return sum(ops::abs(real), axes, keepdims);
  if (std::isinf(order)) return (order > 0 ? ops::max : ops::min)(ops::abs(real), axes, keepdims);
  return power(sum(power(ops::abs(real), order), axes, keepdims), 1 / order);
}

Tensor ops::random_categorical(const Tensor& logits, std::int64_t num_samples,
                               std::optional<std::int64_t> seed) {
  require(logits.rank() > 0, "random_categorical: the logits need an axis of classes");
  const Tensor bounds = expand_dims(cumsum(softmax(logits), -1), -2);
  Extents shape = extents_of(logits);
  shape.back() = num_samples;
  shape.emplace_back(1);
  // The last bound may round to less than 1.
  const Tensor draws = random_uniform(shape, bounds.dtype(), seed) * max(bounds, -1, true);
  return sum(bounds <= draws, -1);
}

Tensor ops::custom_gradient(const Tensor& value, const Tensor& surrogate) {
  require(is_real(surrogate.dtype()) && compatible(dims_of(value), dims_of(surrogate)),
          "custom_gradient: a value of shape {} needs a real surrogate of that shape, got {} of "
          "shape {}",
          dims_of(value), surrogate.dtype(), dims_of(surrogate));
  const Tensor zero = where(ops::isfinite(surrogate), surrogate - stop_gradient(surrogate), 0);
  return stop_gradient(value) + zero;
}

}  // namespace switchyard
