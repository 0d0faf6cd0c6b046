// Ops that copy entries to other places.
#include "ops/composed/entries.hpp"

namespace switchyard {
namespace detail {
namespace {

// Copies of `x` along a new axis at `position`, merged with the axis that was at `axis`.
Tensor repeated(const Tensor& x, int axis, int position, Index count) {
  require(count >= 0 && count < (1 << 30), "cannot repeat {} times", count);
  if (count == 1) return x;
  ops::Extents shape = extents_of(x);
  ops::Extents spread = shape;
  spread.insert(spread.begin() + position, count);
  shape[axis] = dim(x, axis) * static_cast<int>(count);
  return ops::reshape(ops::broadcast_to(ops::expand_dims(x, position), spread), shape);
}

// How far each entry of the last two axes is above the diagonal.
Tensor diagonal_numbers(const Tensor& x) {
  require(x.rank() >= 2, "a triangle needs at least two axes, got shape {}", dims_of(x));
  return ops::arange(dim(x, -1)) - ops::expand_dims(ops::arange(dim(x, -2)), 1);
}

Tensor kept_where(const Tensor& keeps, const Tensor& x) {
  return ops::where(keeps, x, ops::zeros({}, x.dtype()));
}

}  // namespace
}  // namespace detail

using namespace detail;

Tensor ops::tile(const Tensor& x, const std::vector<std::int64_t>& repeats) {
  Tensor y = x;
  while (y.rank() < std::ssize(repeats)) y = expand_dims(y, 0);
  int axis = y.rank() - static_cast<int>(repeats.size());
  for (const Index count : repeats) {
    y = repeated(y, axis, axis, count);
    ++axis;
  }
  return y;
}

Tensor ops::repeat(const Tensor& x, std::int64_t repeats, int axis) {
  const int position = dims_of(x).axis(axis);
  return repeated(x, position, position + 1, repeats);
}

Tensor ops::roll(const Tensor& x, const Extent& shift, int axis) {
  const Tensor length = dim(x, axis);
  return take(x, mod(arange(length) - mod(tensor_of(shift), maximum(length, 1)), length), axis);
}

Tensor ops::tril(const Tensor& x, int k) { return kept_where(diagonal_numbers(x) <= k, x); }
Tensor ops::triu(const Tensor& x, int k) { return kept_where(diagonal_numbers(x) >= k, x); }

Tensor ops::pad(const Tensor& x, const std::vector<std::array<std::int64_t, 2>>& widths,
                const std::string& mode) {
  if (mode == "constant") return pad(x, widths);
  if (mode != "reflect" && mode != "symmetric")
    fail_unknown("mode", mode, {"constant", "reflect", "symmetric"});
  (void)pad(x, widths);  // For its checks.
  const int doubled_edge = mode == "symmetric" ? 1 : 0;
  Tensor y = x;
  for (int axis = 0; axis < std::ssize(widths); ++axis) {
    const auto [before, after] = widths[axis];
    if (before == 0 && after == 0) continue;
    const Tensor length = dim(x, axis);
    const Tensor period = maximum(2 * (length - 1 + doubled_edge), 1);
    const Tensor place =
        mod(arange(length + tensor_of(before + after)) - tensor_of(before), period);
    y = take(y, where(place < length, place, period - doubled_edge - place), axis);
  }
  return y;
}

Tensor ops::slice_update(const Tensor& x, const Extents& start_indices, const Tensor& updates) {
  require(x.rank() == updates.rank() && x.rank() == std::ssize(start_indices),
          "slice_update: shape {} does not suit {} starts and updates of shape {}", dims_of(x),
          start_indices.size(), dims_of(updates));
  Tensor spread = cast_to(updates, x.dtype());
  Tensor inside = make_constant(true);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Index whole = dims_of(x)[axis], part = dims_of(updates)[axis];
    require(whole < 0 || part <= whole, "slice_update: updates of shape {} do not fit shape {}",
            dims_of(updates), dims_of(x));
    if (whole == part && (whole >= 0 || counts_rows(whole))) continue;
    const Tensor length = dim(x, axis), count = dim(updates, axis);
    const Tensor start = maximum(minimum(tensor_of(start_indices[axis]), length - count), 0);
    // Position 0 is a filler in front of the updates.
    const Tensor sources = segment_sum(arange(count) + 1, arange(count) + start, length);
    std::vector<std::array<Index, 2>> widths(x.rank());
    widths[axis] = {1, 0};
    spread = take(pad(spread, widths), sources, axis);
    inside = inside & ending_at_axis(sources > 0, axis, x.rank());
  }
  return where(inside, spread, x);
}

Tensor ops::scatter(const Tensor& indices, const Tensor& values, const Extents& shape) {
  const Index axes = indices.rank() > 0 ? dims_of(indices).back() : 0;
  require(axes > 0 && axes <= std::ssize(shape) &&
              values.rank() == indices.rank() - 1 + std::ssize(shape) - axes &&
              compatible(dims_of(indices).without(indices.rank() - 1),
                         dims_of(values).slice(0, indices.rank() - 1)),
          "scatter: indices of shape {} do not suit values of shape {} and {} axes",
          dims_of(indices), dims_of(values), shape.size());
  Tensor ids = make_constant(Index{0}), places = make_constant(1);
  for (int axis = 0; axis < axes; ++axis) {
    const Tensor length = tensor_of(shape[axis]);
    // A position outside its own axis must not land in another's.
    const Tensor position = take(arange(length), take(indices, axis, -1), 0);
    ids = ids * length + position;
    places = places * length;
  }
  ids = reshape(ids, {-1});
  Extents entries{dim(ids, 0)};
  entries.insert(entries.end(), shape.begin() + axes, shape.end());
  return reshape(segment_sum(reshape(values, entries), ids, places), shape);
}

}  // namespace switchyard
