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
  const auto size = [&](Wire x) { return cast(b, value_count(b, x), float64); };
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

// Whether one side of a product is broadcast along an axis that may be empty on the other.
bool may_meet_empty_batch(const Dims& own, const Dims& other) {
  for (int back = 3; own.ranked() && back <= other.rank(); ++back) {
    if (other[other.rank() - back] <= 0 && (back > own.rank() || own[own.rank() - back] == 1))
      return true;
  }
  return false;
}

Wire write_matmul(Call& c) {
  Builder& b = c.b;
  const auto& spec = c.attributes<MatmulSpec>();
  const std::array is_transposed{spec.transposes_a, spec.transposes_b};
  const std::array shapes{dims_of(c.node.inputs[0]), dims_of(c.node.inputs[1])};
  Wires sides = c.in;
  for (const int i : {0, 1}) {
    if (is_transposed[i]) {
      std::vector<Index> axes(c.shape(i).rank());
      std::iota(axes.begin(), axes.end(), 0);
      std::swap(axes.back(), axes[axes.size() - 2]);
      sides[i] = transposed(b, sides[i], axes);
    }
    // ONNX Runtime broadcasts over an empty batch only a matrix on the right.
    if (shapes[1].rank() > 2 && may_meet_empty_batch(shapes[i], shapes[1 - i])) {
      const Wire batch = b.op("Slice", {shape_of(b, c.in[1 - i]), b.list({0}), b.list({-2})});
      sides[i] = b.op("Expand", {sides[i], joined(b, {batch, b.list({1, 1})})});
    }
  }
  const bool has_terms =
      shapes[0].ranked() && shapes[0][shapes[0].axis(spec.transposes_a ? -2 : -1)] > 0;
  if (c.result_dtype() == float32 && has_terms) return b.op("MatMul", {sides[0], sides[1]});
  // ONNX Runtime would fuse the ops around it into a product that lacks float64, and that leaves a
  // sum of no terms unwritten. It does not reach through a Reshape that adds an axis.
  for (Wire& side : sides) side = reshaped(b, side, joined(b, {b.list({1}), shape_of(b, side)}));
  return b.op("Squeeze", {b.op("MatMul", {sides[0], sides[1]}), b.list({0})});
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
