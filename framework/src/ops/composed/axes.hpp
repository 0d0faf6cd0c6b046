#pragma once
// Rearranging axes, with ordinary ops.

#include <numeric>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard::detail {

// Both places count from the front. The other axes keep their order.
inline Tensor move_axis(const Tensor& x, int from, int to) {
  if (from == to) return with_mask(x, {});
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return ops::transpose(x, order);
}

// From (rows, steps, ...) to (rows * steps, ...).
inline Tensor steps_as_rows(const Tensor& x) {
  ops::Extents shape = extents_of(x);
  shape.erase(shape.begin());
  shape[0] = -1;
  return ops::reshape(x, shape);
}

// `values`, which has one entry for each position along the sorted `axes` of `x`, ready to
// broadcast to `x`.
inline Tensor along_axes(const Tensor& values, const Tensor& x, const std::vector<int>& axes) {
  if (axes.empty()) return values;
  Dims shape = Dims::filled(x.rank(), 1);
  for (const int axis : axes) shape[axis] = x.shape()[axis];
  shape = shape.slice(axes[0], x.rank());
  return dims_of(values) == shape ? values : ops::reshape(values, {shape.begin(), shape.end()});
}

}  // namespace switchyard::detail
