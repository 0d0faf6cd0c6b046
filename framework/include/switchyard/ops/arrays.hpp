#pragma once
// Making, reshaping and indexing tensors. Negative axes count from the end.

#include <array>
#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/ops/reductions.hpp>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard::ops {

/// The size of an axis: a number, or an integer scalar such as `shape(x)[0]`.
class Extent {
 public:
  template <std::integral T>
  Extent(T size) : parts_{static_cast<std::int64_t>(size), {}} {}
  Extent(Dim size) : parts_{size, {}} {}
  Extent(Tensor size) : parts_{0, std::move(size)} {}

 private:
  friend struct detail::Access;
  struct {
    std::int64_t fixed;
    Tensor tensor;
  } parts_;
};

/// A braced list of sizes, a Shape with no None, or an integer vector such as `shape(x)`.
struct Extents : std::vector<Extent> {
  using std::vector<Extent>::vector;
  template <std::same_as<Shape> S>
  Extents(const S& shape) : std::vector<Extent>(shape.begin(), shape.end()) {}
  Extents(const Tensor& sizes);
};

/// Holds a copy of `value`. A plain `double` becomes float32, as in Keras.
Tensor constant(const Array& value);
template <std::same_as<double> T>
Tensor constant(T value) {
  return constant(Array(static_cast<float>(value)));
}
Tensor full(const Extents& shape, double value, DType dtype = float32);
Tensor zeros(const Extents& shape, DType dtype = float32);
Tensor ones(const Extents& shape, DType dtype = float32);
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
/// int32 values 0, 1, ..., count - 1.
Tensor arange(const Extent& count);

/// The run-time sizes of `x` as an int32 vector, and its number of elements.
Tensor shape(const Tensor& x);
Tensor size(const Tensor& x);

/// One extent may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Extents& shape);
/// `x` and its mask, with the first axis as the batch axis, None. Choices can then be made for each
/// row of a fixed batch. `reshape` fixes the size again.
Tensor as_rows(const Tensor& x);
Tensor broadcast_to(const Tensor& x, const Extents& shape);
Tensor expand_dims(const Tensor& x, int axis);
/// Throws unless the axis has size 1.
Tensor squeeze(const Tensor& x, int axis);
/// With no `axes`, reverses their order.
Tensor transpose(const Tensor& x, const std::vector<int>& axes = {});
Tensor flip(const Tensor& x, const Axes& axes = {});
/// Adds {before, after} entries of `value` on each axis.
Tensor pad(const Tensor& x, const std::vector<std::array<std::int64_t, 2>>& widths,
           double value = 0);
/// With mirrored entries: "reflect" turns at the last one, and "symmetric" repeats it.
Tensor pad(const Tensor& x, const std::vector<std::array<std::int64_t, 2>>& widths,
           const std::string& mode);
/// Copies of the whole along the last axes, and copies of each entry along one.
Tensor tile(const Tensor& x, const std::vector<std::int64_t>& repeats);
Tensor repeat(const Tensor& x, std::int64_t repeats, int axis);
/// Entries that move past the end come back at the start.
Tensor roll(const Tensor& x, const Extent& shift, int axis);
/// Zeroes what is above, or below, diagonal `k` of the last two axes.
Tensor tril(const Tensor& x, int k = 0);
Tensor triu(const Tensor& x, int k = 0);

/// Python's `start:stop:step`; `Range{}` is a whole axis.
struct Range {
  std::optional<std::int64_t> start{};
  std::optional<std::int64_t> stop{};
  std::int64_t step = 1;
};
/// Cuts the leading axes, one Range each: x[:, 1:3] is `slice(x, {{}, {1, 3}})`.
Tensor slice(const Tensor& x, const std::vector<Range>& ranges);
/// Entry `index` of `axis`, which is dropped.
Tensor take(const Tensor& x, std::int64_t index, int axis);
/// Replaces `axis` by the axes of the integer `indices`. A negative index counts from the end; one
/// outside the axis throws.
Tensor take(const Tensor& x, const Tensor& indices, int axis);
/// `indices` and `x` broadcast against each other, except along `axis`.
Tensor take_along_axis(const Tensor& x, const Tensor& indices, int axis);

/// `x` with `updates` in one block. A start moves as far as it must for the block to fit.
Tensor slice_update(const Tensor& x, const Extents& start_indices, const Tensor& updates);
/// Zeros of `shape`, plus `values` at the positions that the last axis of `indices` holds.
Tensor scatter(const Tensor& indices, const Tensor& values, const Extents& shape);
/// Adds up the entries of the first axis by their ids. A negative id leaves its entry out.
Tensor segment_sum(const Tensor& data, const Tensor& segment_ids, const Extent& num_segments);

Tensor concatenate(const Tensors& parts, int axis = 0);
Tensor stack(const Tensors& parts, int axis = 0);
/// Equal parts. The size of the axis must be known and divisible by `sections`.
Tensors split(const Tensor& x, int sections, int axis = 0);

/// Appends an axis of `num_classes`. An index outside it gives a row of zeros.
Tensor one_hot(const Tensor& indices, std::int64_t num_classes, DType dtype = float32);
/// Reverses the first `lengths[row]` steps of each row of `x`, which is (rows, steps, ...).
Tensor reverse_sequence(const Tensor& x, const Tensor& lengths);

}  // namespace switchyard::ops
