#include "scores/targets.hpp"

#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard::detail {

using namespace ops;

Tensor dense_targets(const Tensor& y_true, const Tensor& y_pred) {
  Tensor targets = cast_to(y_true, y_pred.dtype());
  const Dims& wanted = dims_of(y_pred);
  if (wanted.ranked()) {
    if (targets.rank() == wanted.rank() + 1 && compatible(dims_of(targets).back(), 1))
      targets = squeeze(targets, -1);
    if (targets.rank() + 1 == wanted.rank() && compatible(wanted.back(), 1))
      targets = expand_dims(targets, -1);
    require(compatible(dims_of(targets), wanted),
            "targets of shape {} do not fit predictions of shape {}{}", dims_of(y_true), wanted,
            y_true.rank() < wanted.rank() ? "; for class numbers, use a sparse loss" : "");
  }
  return wanted == dims_of(targets) && std::ranges::count(wanted, unknown_size) == 0
             ? targets
             : reshape_like(targets, y_pred);
}

Tensor sparse_labels(const Tensor& y_true, const Tensor& y_pred) {
  const Dims& labels = dims_of(y_true);
  const bool has_extra_axis =
      labels.rank() >= 2 && (labels.rank() == dims_of(y_pred).rank()
                                 ? compatible(labels.back(), 1)
                                 : labels.back() == 1 && labels.rank() > dims_of(y_pred).rank());
  return has_extra_axis ? squeeze(y_true, -1) : y_true;
}

Tensor spread_over(const Tensor& weights, const Tensor& values) {
  if (!weights.defined()) return {};
  Tensor spread = cast_to(weights, values.dtype());
  if (spread.rank() == values.rank() + 1 && dims_of(spread).back() == 1)
    spread = squeeze(spread, -1);
  while (spread.rank() < values.rank()) spread = expand_dims(spread, -1);
  return in_context("sample weights or mask", [&] { return broadcast_like(spread, values); });
}

Tensor combined(const Tensor& a, const Tensor& b) {
  return !a.defined() ? b : !b.defined() ? a : a * b;
}

}  // namespace switchyard::detail
