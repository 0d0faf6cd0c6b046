// Ops that read or add entries by position, and those that find positions.
#include <bit>
#include <limits>
#include <switchyard/ops.hpp>

#include "onnx/table.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail::to_onnx {
namespace {

// ONNX counts every negative index from the end, so one that must fail is put beyond it.
Wire gathered(Call& c, const char* type) {
  Builder& b = c.b;
  const auto& spec = c.attributes<TakeSpec>();
  Wire indices = widened(b, c.in[1]);
  if (!spec.wraps) {
    const Wire beyond = b.number(std::numeric_limits<double>::max(), indices.dtype);
    indices = b.op("Where", {b.op("Less", {indices, 0}), beyond, indices});
  }
  return b.step(type, {c.in[0], indices}, {c.result_dtype()}, {{"axis", c.axis(spec.axis)}})[0];
}

// The forward op, run on the entries' own numbers, tells where each gradient belongs.
Entry gradient_of_entries(std::string_view name, std::string_view forward) {
  return {name, [forward](Call& c) {
            const Tensor& source = c.node.inputs.back();
            Tensors inputs(c.node.inputs.begin(), c.node.inputs.end() - 1);
            inputs[0] = reshape_like(ops::arange(ops::size(source)), source);
            const Tensor numbers = apply(*find_op(forward), inputs, c.node.attributes);
            const Tensor sums = ops::segment_sum(ops::reshape(c.node.inputs[0], {-1}),
                                                 ops::reshape(numbers, {-1}), ops::size(source));
            return c.compose_one(reshape_like(sums, source));
          }};
}

// Negative ids go to a first segment, which is cut off again.
Wire write_segment_sum(Call& c) {
  Builder& b = c.b;
  const Wire data = widened(b, c.in[0]), ids = cast(b, c.in[1], int64);
  const Wire count = cast(b, c.extents(c.attributes<ExtentList>(), 2)[0], int64);
  std::vector<Index> column(c.shape().rank(), 1);
  column[0] = -1;
  const Wire places = b.op("Where", {b.op("Less", {ids, 0}), 0, b.op("Add", {ids, 1})});
  const Wire spread = b.op("Expand", {reshaped(b, places, b.list(column)), shape_of(b, data)});
  const Wire end = vector_of(b, {b.op("Add", {count, 1})});
  const Wire sums = scattered_sum(b, joined(b, {end, shape_of(b, data, 1)}), spread, data, 0);
  return cast(b, b.op("Slice", {sums, b.list({1}), end}), c.result_dtype());
}

// ONNX Runtime leaves a row of length 0 unwritten. Reversing one step changes nothing either.
Wire write_reverse_sequence(Call& c) {
  Builder& b = c.b;
  const Wire given = cast(b, c.in[1], int64);
  const Wire one = cast(b, b.op("Greater", {size_along(b, c.in[0], 1), 0}), int64);
  const Wire lengths = b.op("Where", {b.op("Equal", {given, 0}), one, given});
  return b.step("ReverseSequence", {c.in[0], lengths}, {c.result_dtype()},
                {{"batch_axis", 0}, {"time_axis", 1}})[0];
}

// A binary search, since the boundaries may be a whole vocabulary.
Wire write_bin_of(Call& c) {
  Builder& b = c.b;
  const Index count = c.shape(1)[0];
  require(count >= 0, "it needs a fixed number of boundaries");
  const Wire x = widened(b, c.in[0]), boundaries = widened(b, c.in[1]);
  const Wire last = b.number(count, int32);
  Wire bin = zeros(b, shape_of(b, x), int32);
  for (std::uint64_t leap = std::bit_floor(static_cast<std::uint64_t>(count)); leap > 0;
       leap /= 2) {
    const Wire next = b.op("Min", {b.op("Add", {bin, b.number(leap, int32)}), last});
    const Wire boundary = b.op("Gather", {boundaries, b.op("Sub", {next, 1})});
    bin = b.op("Where", {b.op("Less", {x, boundary}), bin, next});
  }
  return bin;
}

Wire write_bin_counts(Call& c) {
  Builder& b = c.b;
  const Wire ids = c.in[0];
  const Index last_axis = c.shape().rank() - 1, bins = c.node.types[0].shape.back();
  const Wire counts =
      b.op("And", {b.op("GreaterOrEqual", {ids, 0}), b.op("Less", {ids, b.number(bins, int64)})});
  const Wire leading = b.op("Slice", {shape_of(b, ids), b.list({0}), b.list({last_axis})});
  return scattered_sum(b, joined(b, {leading, b.list({bins})}), b.op("Where", {counts, ids, 0}),
                       cast(b, counts, float32), last_axis);
}

// Values in the same order, but with NaN as the largest or the smallest. ONNX leaves its rank open.
Wire ranking(Call& c, bool nan_is_largest) {
  Builder& b = c.b;
  const Wire x = c.in[0];
  if (!is_real(x.dtype)) return widened(b, x);
  const double side = nan_is_largest ? 1 : -1;
  const double most =
      x.dtype == float32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  return b.op("Where", {b.op("IsNaN", {x}), side * std::numeric_limits<double>::infinity(),
                        b.op(nan_is_largest ? "Min" : "Max", {x, side * most})});
}

Wire position_of_extreme(Call& c, bool is_largest) {
  const Wire position =
      c.b.step(is_largest ? "ArgMax" : "ArgMin", {ranking(c, is_largest)}, {int64},
               {{"axis", c.axis(c.attributes<AlongAxis>().axis)}, {"keepdims", 0}})[0];
  return cast(c.b, position, int32);
}

// ONNX Runtime's TopK ends the process on an input without rows.
Wire first_positions(Call& c, Wire count, Index axis, bool is_largest) {
  Builder& b = c.b;
  const Wire values = ranking(c, true), counts = vector_of(b, {count});
  const auto find = [&] {
    const Wires found = b.step("TopK", {values, counts}, {values.dtype, int64},
                               {{"axis", axis}, {"largest", Index{is_largest}}});
    return Ports{cast(b, found[1], int32)};
  };
  const auto find_none = [&] {
    const Wire shape =
        b.op("ScatterElements", {shape_of(b, values), b.list({axis}), counts}, {{"axis", 0}});
    return Ports{zeros(b, shape, int32)};
  };
  return b.choose(has_values(b, values), find, find_none)[0];
}

Wire write_argsort(Call& c) {
  const Index axis = c.axis(c.attributes<AlongAxis>().axis);
  return first_positions(c, size_along(c.b, c.in[0], axis), axis, false);
}

Wire write_top_k(Call& c) {
  return first_positions(c, c.b.number(c.attributes<TopKSpec>().count, int64), c.axis(-1), true);
}

}  // namespace

Entries indexing_writers() {
  return {{"take", [](Call& c) { return gathered(c, "Gather"); }},
          {"take_along_axis", [](Call& c) { return gathered(c, "GatherElements"); }},
          gradient_of_entries("take_gradient", "take"),
          gradient_of_entries("take_along_axis_gradient", "take_along_axis"),
          gradient_of_entries("slice_gradient", "slice"),
          {"segment_sum", write_segment_sum},
          {"reverse_sequence", write_reverse_sequence},
          {"bin_of", write_bin_of},
          {"bin_counts", write_bin_counts},
          {"argmax", [](Call& c) { return position_of_extreme(c, true); }},
          {"argmin", [](Call& c) { return position_of_extreme(c, false); }},
          {"argsort", write_argsort},
          {"top_k_indices", write_top_k}};
}

}  // namespace switchyard::detail::to_onnx
