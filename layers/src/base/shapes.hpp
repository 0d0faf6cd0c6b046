#pragma once
// Shape work that layers share. All of it allows free axes.

#include <numeric>
#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "ops/composed/axes.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {

// `axes` spells the wanted shape, as in "(rows, steps, channels)".
inline void need_rank(const Dims& shape, int rank, std::string_view axes) {
  require(shape.rank() == rank, "needs an input of shape {}, got {}", axes, shape);
}

// `rank` counts the spatial axes, from 1 to 3.
inline void need_spatial_rank(const Dims& shape, int rank) {
  constexpr std::array axes = {"steps", "height, width", "depth, height, width"};
  need_rank(shape, rank + 2, fmt::format("(rows, {}, channels)", axes.at(rank - 1)));
}

// The input of `build`, for a layer that takes one.
inline const Shape& only_shape(const std::vector<Shape>& shapes) {
  require(shapes.size() == 1, "takes one input, got {}", shapes.size());
  return shapes[0];
}

inline ops::Extent extent_of(const Tensor& x, int axis) {
  const Dim size = x.shape()[axis];
  return size.known() ? ops::Extent(size) : ops::Extent(dim(x, axis));
}

// The product of the sizes from axis `begin` on.
inline ops::Extent extent_from(const Tensor& x, int begin) {
  const Dims tail = Dims(x.shape()).slice(begin, x.rank());
  if (tail.known()) return tail.size();
  Tensor product = dim(x, begin);
  for (int axis = begin + 1; axis < x.rank(); ++axis) product = product * dim(x, axis);
  return product;
}

// Gives each row of `x` another shape, so that the first axis is still known to be the batch's.
inline Tensor reshape_rows(const Tensor& x, ops::Extents row) {
  const bool is_fixed =
      dims_of(x).without(0).known() &&
      std::ranges::all_of(row, [](const ops::Extent& size) { return parts_of(size).fixed > 0; });
  row.insert(row.begin(), is_fixed ? ops::Extent(-1) : ops::Extent(dim(x, 0)));
  return ops::reshape(x, row);
}

// `axes` of `shape` as ascending positions. Throws if one repeats.
inline std::vector<int> sorted_axes(const Dims& shape, std::vector<int> axes) {
  for (int& axis : axes) axis = shape.axis(axis);
  std::ranges::sort(axes);
  require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is listed twice");
  return axes;
}

// x / max(length, least_length), by the Euclidean length along `axes`.
inline Tensor unit_length(const Tensor& x, const ops::Axes& axes, double least_length) {
  const Tensor squares = ops::sum(ops::square(x), axes, true);
  return x * ops::rsqrt(ops::maximum(squares, least_length * least_length));
}

// The entries along all of `axes` together sum to 1.
inline Tensor softmax_over(const Tensor& x, const std::vector<int>& axes) {
  if (axes.size() == 1) return ops::softmax(x, axes[0]);
  const Tensor powers = ops::exp(x - ops::max(x, axes, true));
  return powers / ops::sum(powers, axes, true);
}

}  // namespace switchyard::detail
