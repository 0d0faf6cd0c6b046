#include "onnx/idioms.hpp"

#include <limits>

namespace switchyard::detail::to_onnx {

Wire cast(Builder& b, Wire x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (const Array* value = b.known(x); value != nullptr && value->size() == 1)
    return b.constant(saturated(*value, dtype));
  return b.step("Cast", {x}, {dtype}, {{"to", element_type(dtype)}})[0];
}

Wire widened(Builder& b, Wire x) { return cast(b, x, promote(x.dtype, int32)); }

Wire extreme_of(Builder& b, Wire x, Wire y, bool is_largest) {
  if (x.dtype != int64) return b.op(is_largest ? "Max" : "Min", {x, y});
  // ONNX Runtime's Max and Min misjudge int64 values from 2^31 on.
  return b.op("Where", {b.op(is_largest ? "Greater" : "Less", {x, y}), x, y});
}

Wire shape_of(Builder& b, Wire x, Index first_axis) {
  const Wire shape = b.step("Shape", {x}, {int64})[0];
  if (first_axis == 0) return shape;
  return b.op("Slice", {shape, b.list({first_axis}), b.list({Shape::max_rank + 1})});
}

Wire size_along(Builder& b, Wire x, Index axis) {
  return b.op("Gather", {shape_of(b, x), static_cast<double>(axis)});
}

Wire value_count(Builder& b, Wire x) { return b.step("Size", {x}, {int64})[0]; }

Wire has_values(Builder& b, Wire x) { return b.op("Greater", {value_count(b, x), 0}); }

Wire vector_of(Builder& b, const Wires& scalars) {
  std::vector<Index> fixed;
  Wires parts;
  for (const Wire scalar : scalars) {
    if (const Array* value = b.known(scalar)) {
      fixed.push_back(value->item<Index>());
      parts.push_back(b.list({fixed.back()}));
    } else {
      parts.push_back(with_axis(b, cast(b, scalar, int64), 0));
    }
  }
  return fixed.size() == scalars.size() ? b.list(fixed) : joined(b, parts);
}

Wire joined(Builder& b, const Wires& parts, Index axis) {
  if (parts.size() == 1) return parts[0];
  return b.step("Concat", parts, {parts[0].dtype}, {{"axis", axis}})[0];
}

Wire with_axis(Builder& b, Wire x, Index axis) {
  return b.step("Unsqueeze", {x, b.list({axis})}, {x.dtype})[0];
}

// Without allowzero, a size of 0 would stand for that of the input.
Wire reshaped(Builder& b, Wire x, Wire shape) {
  return b.step("Reshape", {x, shape}, {x.dtype}, {{"allowzero", 1}})[0];
}

Wire transposed(Builder& b, Wire x, const std::vector<Index>& axes) {
  return std::ranges::is_sorted(axes) ? x : b.op("Transpose", {x}, {{"perm", axes}});
}

Wire flipped(Builder& b, Wire x, Index axis) {
  const Wire beyond = b.list({std::numeric_limits<Index>::min()});
  return b.step("Slice", {x, b.list({-1}), beyond, b.list({axis}), b.list({-1})}, {x.dtype})[0];
}

Wire zeros(Builder& b, Wire shape, DType dtype) {
  return b.step("Expand", {b.number(0, dtype), shape}, {dtype})[0];
}

Wire scattered_sum(Builder& b, Wire shape, Wire positions, Wire updates, Index axis) {
  return b.op("ScatterElements", {zeros(b, shape, updates.dtype), positions, updates},
              {{"axis", axis}, {"reduction", std::string("add")}});
}

Wire positions_of(Builder& b, Wire flags) {
  return b.op("Squeeze", {b.step("NonZero", {flags}, {int64})[0], b.list({0})});
}

Wire rows_at(Builder& b, Wire whole, Wire positions) {
  return b.step("Gather", {whole, positions}, {whole.dtype})[0];
}

Wire with_rows(Builder& b, Wire whole, Wire positions, Wire part) {
  return b.step("ScatterND", {whole, with_axis(b, positions, 1), part}, {whole.dtype})[0];
}

// An index beyond the end is an error in every engine.
Wire zeros_or_failure(Builder& b, Wire is_wrong, const std::string& message, DType dtype) {
  const Wire table = b.constant(Array::zeros({1}, dtype));
  const Wire zeros = b.op("Gather", {table, cast(b, is_wrong, int64)});
  b.explain(message);
  return zeros;
}

Wire failing_if(Builder& b, Wire is_wrong, const std::string& message, Wire x) {
  const Wire flat = reshaped(b, zeros_or_failure(b, is_wrong, message, int64), b.list({-1}));
  const Wire zero = b.op("ReduceSum", {flat, b.list({0})}, {{"keepdims", 0}});
  return reshaped(b, x, b.op("Add", {shape_of(b, x), zero}));
}

}  // namespace switchyard::detail::to_onnx
