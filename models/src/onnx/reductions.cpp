// Ops that sum or compare along axes, with products, softmax and normalization.
#include <numeric>

#include "onnx/table.hpp"
#include "ops/normalization.hpp"

namespace switchyard::detail::to_onnx {
namespace {

// Empty for all the axes of a tensor whose rank is unknown, and for a scalar.
std::vector<Index> reduced_axes(const Call& c) {
  std::vector<Index> axes = c.attributes<ReductionSpec>().axes;
  for (Index& axis : axes) axis = c.axis(axis);
  for (Index axis = 0;
       c.attributes<ReductionSpec>().axes.empty() && axis < dims_of(c.node.inputs[0]).rank();
       ++axis)
    axes.push_back(axis);
  return axes;
}

Wire reduced(Call& c, const char* type, Wire x) {
  if (dims_of(c.node.inputs[0]).rank() == 0) return x;
  const std::vector<Index> axes = reduced_axes(c);
  Settings settings{{"keepdims", Index{c.attributes<ReductionSpec>().keepdims}}};
  if (axes.empty()) return c.b.op(type, {x}, settings);
  if (type == std::string_view("ReduceSum")) return c.b.op(type, {x, c.b.list(axes)}, settings);
  settings.push_back({"axes", axes});
  return c.b.op(type, {x}, settings);
}

Wire write_mean(Call& c) {
  Builder& b = c.b;
  const Dims& shape = dims_of(c.node.inputs[0]);
  const auto has_terms = [&](Index axis) { return shape[static_cast<int>(axis)] > 0; };
  if (shape.ranked() && std::ranges::all_of(reduced_axes(c), has_terms))
    return reduced(c, "ReduceMean", c.in[0]);
  // The mean of no values is NaN, where ONNX leaves it open.
  const Wire sum = reduced(c, "ReduceSum", c.in[0]);
  const auto size = [&](Wire x) { return cast(b, b.step("Size", {x}, {int64})[0], float64); };
  return b.op("Div", {sum, cast(b, b.op("Div", {size(c.in[0]), size(sum)}), sum.dtype)});
}

Wire holds_anywhere(Call& c, Wire flags) {
  return c.b.op("Greater", {reduced(c, "ReduceSum", cast(c.b, flags, float32)), 0});
}

// ONNX Runtime's ReduceMax and ReduceMin misjudge int64 values from 2^31 on. Its ArgMax does not.
Wire extreme_by_position(Call& c, bool is_largest) {
  Builder& b = c.b;
  if (c.shape().rank() == 0) return c.in[0];
  Wire x = c.in[0];
  for (const Index axis : reduced_axes(c)) {
    const Wire position = b.op(is_largest ? "ArgMax" : "ArgMin", {x}, {{"axis", axis}});
    x = b.op("GatherElements", {x, position}, {{"axis", axis}});
  }
  return c.attributes<ReductionSpec>().keepdims ? x : b.op("Squeeze", {x, b.list(reduced_axes(c))});
}

Wire write_extreme(Call& c, bool is_largest) {
  Builder& b = c.b;
  const Wire x = c.in[0];
  if (x.dtype == int64) return extreme_by_position(c, is_largest);
  const Wire extreme = reduced(c, is_largest ? "ReduceMax" : "ReduceMin", widened(b, x));
  if (!is_real(x.dtype)) return cast(b, extreme, x.dtype);
  // ONNX Runtime passes over a NaN. The second term is 0 unless there is one.
  return b.op("Add", {extreme, reduced(c, "ReduceSum", b.op("Clip", {x, 0, 0}))});
}

Wire write_cumsum(Call& c) {
  const Wire axis = c.b.number(c.axis(c.attributes<AlongAxis>().axis), int64);
  return cast(c.b, c.b.op("CumSum", {widened(c.b, c.in[0]), axis}), c.result_dtype());
}

// A free size may turn out to be 1, so the axes are found when it runs.
Wire write_sum_like(Call& c) {
  Builder& b = c.b;
  const Wire target = shape_of(b, c.in[1]);
  const Wire ones = b.list(std::vector<Index>(c.shape(0).rank() - c.shape(1).rank() + 1, 1));
  const Wire axes = positions_of(b, b.op("Equal", {joined(b, {ones, target}), 1}));
  return reshaped(b, b.op("ReduceSum", {with_axis(b, c.in[0], 0), axes}), target);
}

Wire write_matmul(Call& c) {
  Builder& b = c.b;
  const auto side = [&](int input, bool is_transposed) {
    if (!is_transposed) return c.in[input];
    std::vector<Index> axes(c.shape(input).rank());
    std::iota(axes.begin(), axes.end(), 0);
    std::swap(axes.back(), axes[axes.size() - 2]);
    return transposed(b, c.in[input], axes);
  };
  Wire left = side(0, c.attributes<MatmulSpec>().transposes_a);
  const Wire right = side(1, c.attributes<MatmulSpec>().transposes_b);
  const Dims &first = dims_of(c.node.inputs[0]), &second = dims_of(c.node.inputs[1]);
  // ONNX Runtime does not broadcast the left side over an empty batch.
  for (int back = 3; first.ranked() && back <= second.rank(); ++back) {
    if (second[second.rank() - back] > 0) continue;
    if (back <= first.rank() && first[first.rank() - back] != 1) continue;
    const Wire batch = b.op("Slice", {shape_of(b, right), b.list({0}), b.list({-2})});
    left = b.op("Expand", {left, joined(b, {batch, b.list({1, 1})})});
    break;
  }
  return b.op("MatMul", {left, right});
}

Wire along_axis(Call& c, const char* type) {
  return c.b.op(type, {c.in[0]}, {{"axis", c.axis(c.attributes<AlongAxis>().axis)}});
}

Wires write_layer_normalization(Call& c) {
  Builder& b = c.b;
  if (c.result_dtype() != float32) return write_decomposed(c);
  // ONNX Runtime's variance is a difference of squares, which a large mean would ruin.
  const Wire mean = b.op("ReduceMean", {c.in[0]}, {{"axes", std::vector{c.axis(-1)}}});
  return {b.op("LayerNormalization", {b.op("Sub", {c.in[0], mean}), c.in[1], c.in[2]},
               {{"epsilon", static_cast<float>(c.attributes<NormalizationSpec>().epsilon)}})};
}

}  // namespace

Entries reduction_writers() {
  return {
      {"sum", [](Call& c) { return reduced(c, "ReduceSum", widened(c.b, c.in[0])); }},
      {"prod",
       [](Call& c) {
         return cast(c.b, reduced(c, "ReduceProd", widened(c.b, c.in[0])), c.result_dtype());
       }},
      {"mean", write_mean},
      {"max", [](Call& c) { return write_extreme(c, true); }},
      {"min", [](Call& c) { return write_extreme(c, false); }},
      {"any", [](Call& c) { return holds_anywhere(c, c.in[0]); }},
      {"all", [](Call& c) { return c.b.op("Not", {holds_anywhere(c, c.b.op("Not", {c.in[0]}))}); }},
      {"cumsum", write_cumsum},
      {"sum_like", write_sum_like},
      {"matmul", write_matmul},
      {"softmax", [](Call& c) { return along_axis(c, "Softmax"); }},
      {"log_softmax", [](Call& c) { return along_axis(c, "LogSoftmax"); }},
      {"layer_normalization", write_layer_normalization}};
}

}  // namespace switchyard::detail::to_onnx
