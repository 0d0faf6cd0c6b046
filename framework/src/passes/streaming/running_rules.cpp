// The rules of ops that read all earlier steps, through a value that runs along with them or
// through a cache.
#include <limits>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "kernels/recurrent/recurrent.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

// The axis of a carried value that has rows, which must be its first while it is kept.
int row_axis(const Tensor& x) {
  const Dims& shape = dims_of(x);
  const Index* found = std::ranges::find_if(shape, is_rows);
  return found == shape.end() ? 0 : static_cast<int>(found - shape.begin());
}

// The shape of `x` with one entry on each of these axes.
ops::Extents kept_extents(const Tensor& x, const std::vector<int>& axes) {
  ops::Extents shape = extents_of(x);
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

// A sum over hours of samples would stop growing in float32.
Tensor widened(const Tensor& x) { return is_real(x.dtype()) ? cast_to(x, float64) : x; }

Tensor neutral_value(std::string_view reduction, DType dtype) {
  if (reduction == "sum" || reduction == "any") return scalar(0, dtype);
  if (reduction == "prod" || reduction == "all") return scalar(1, dtype);
  return make_constant(visit_dtype(dtype, [&]<class T>(T /*zero*/) {
    using Limits = std::numeric_limits<T>;
    if constexpr (Limits::has_infinity)
      return Array(reduction == "max" ? -Limits::infinity() : Limits::infinity());
    return Array(reduction == "max" ? Limits::lowest() : Limits::max());
  }));
}

// The reduction of all steps so far, with its axes kept.
Tensor running(StreamedNode& at, const OpDef& op, const Tensor& x, int steps_axis,
               std::vector<int> axes) {
  const auto reduced = [&](const Tensor& values, const std::vector<int>& over) {
    return apply(op, {values}, ReductionSpec{true, {over.begin(), over.end()}});
  };
  Carry carry(at);
  const Tensor before =
      carry.read(ops::broadcast_to(neutral_value(op.name, x.dtype()), kept_extents(x, axes)));
  std::erase(axes, steps_axis);
  const Tensor each_step = axes.empty() ? x : reduced(x, axes);
  const Tensor now = reduced(ops::concatenate({before, each_step}, steps_axis), {steps_axis});
  return carry.keep(now, {now});
}

int place_recurrent_rows(const Node& /*node*/, int input, int axis) {
  const bool has_rows = input == recurrent_input::x || input >= recurrent_input::h;
  return has_rows && axis == 0 ? 0 : mixed_axis;
}

// Where the steps are rows, or are those of queries whose keys are whole.
int place_attention(const Node& /*node*/, int input, int axis) {
  const int queries = input == attention_input::query ? 1 : 2;
  const bool is_source = input == attention_input::key || input == attention_input::value;
  return axis == 0 ? 0 : !is_source && axis == queries ? 1 : mixed_axis;
}

// Those of the queries and of the keys, as cached attention takes them.
std::array<Tensor, 2> cached_masks(StreamedNode& at, const ops::Extents& shape) {
  std::array<Tensor, 2> masks;
  for (std::size_t i = attention_input::first_mask; i < at.inputs.size(); ++i) {
    const Dims& whole = dims_of(at.node.inputs[i]);
    const bool is_of_keys = at.inputs[i].has_steps() ? at.inputs[i].steps.axis == 3 : whole[3] != 1;
    const int axis = is_of_keys ? 3 : 2;
    if (whole[5 - axis] != 1)
      at.refuse("has a mask over pairs of steps, which may look ahead; see use_causal_mask");
    if (!at.inputs[i].has_steps() && whole[axis] != 1) at.align_input(i, axis, at.inputs[0]);
    const Piece& mask = at.inputs[i];
    if (mask.has_steps() && mask.steps.axis != axis) at.refuse("has the steps on a mask's heads");
    if (mask.has_steps()) at.need_plain(mask);
    const Tensor own =
        ops::broadcast_to(ops::transpose(ops::squeeze(mask.tensor, 5 - axis), {0, 2, 1}), shape);
    Tensor& all = masks[is_of_keys ? 1 : 0];
    all = all.defined() ? all & own : own;
  }
  return masks;
}

}  // namespace

Tensor Carry::read(const Tensor& initial) {
  places_.push_back(at_.streamer.new_place(at_));
  const int axis = row_axis(initial);
  return move_axis(carried(places_.back(), move_axis(initial, axis, 0)), 0, axis);
}

Tensor Carry::keep(Tensor output, const Tensors& values) const {
  for (std::size_t i = 0; i < places_.size(); ++i)
    output = keeping(places_[i], output, move_axis(values[i], row_axis(values[i]), 0));
  return output;
}

Pieces stream_reduction(StreamedNode& at) {
  const Piece& x = at.inputs[0];
  if (!x.has_steps() || place_after_reduction(at.node, 0, x.steps.axis) != mixed_axis)
    return stream_apart(at, place_after_reduction);
  if (x.steps.is_shifted()) at.streamer.refuse_shift(x);
  const auto& spec = at.node.attributes.as<ReductionSpec>();
  const Dims& shape = dims_of(x.tensor);
  std::vector<int> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (place_after_reduction(at.node, 0, axis) == mixed_axis) axes.push_back(axis);
  }
  const OpDef& op = *at.node.op;
  const DType dtype = at.node.types[0].dtype;
  Tensor y;
  if (op.name == "mean") {
    const OpDef& sum = *find_op("sum");
    Tensor count = cast_to(size_of_steps(x), float64);
    for (const int axis : axes) count = axis == x.steps.axis ? count : count * dim(x.tensor, axis);
    // Each row has a count, since it may have joined later.
    ops::Extents one_step = kept_extents(x.tensor, axes);
    y = running(at, sum, cast_to(x.tensor, float64), x.steps.axis, axes) /
        running(at, sum, ops::broadcast_to(count, one_step), x.steps.axis, {x.steps.axis});
  } else {
    const Tensor values = cast_to(x.tensor, dtype);
    y = running(at, op, op.name == "sum" ? widened(values) : values, x.steps.axis, axes);
  }
  for (auto axis = axes.rbegin(); axis != axes.rend() && !spec.keepdims; ++axis)
    y = ops::squeeze(y, *axis);
  return {at.so_far(cast_to(y, dtype))};
}

Pieces stream_cumsum(StreamedNode& at) {
  const Piece& x = at.inputs[0];
  const int axis = dims_of(x.tensor).axis(at.node.attributes.as<AlongAxis>().axis);
  if (axis != x.steps.axis) return stream_apart(at, place_same_axis);
  at.need_plain(x);
  const DType dtype = at.node.types[0].dtype;
  const Tensor values = widened(cast_to(x.tensor, dtype));
  Carry carry(at);
  const Tensor before = carry.read(ops::zeros(kept_extents(values, {axis}), values.dtype()));
  const Tensor sums = ops::cumsum(ops::concatenate({before, values}, axis), axis);
  const Tensor y = cast_to(slice_axis(sums, axis, 1, {}), dtype);
  return {x.with(carry.keep(y, {slice_axis(sums, axis, -1, {})}))};
}

Pieces stream_recurrent(StreamedNode& at) {
  namespace place = recurrent_input;
  const auto goes_along = [&](int i) {
    return at.inputs[i].has_steps() && at.inputs[i].steps.axis == 1;
  };
  if (!goes_along(place::x) && !goes_along(place::mask))
    return stream_apart(at, place_recurrent_rows);
  RecurrentSpec spec = at.node.attributes.as<RecurrentSpec>();
  if (spec.go_backwards) at.refuse("looks ahead: it goes backwards");
  at.refuse_summaries();
  const bool is_masked = !type_of(at.node.inputs[place::mask]).is_left_out();
  if (!at.inputs[place::x].has_steps()) at.align_input(place::x, 1, at.inputs[place::mask]);
  if (is_masked && !at.inputs[place::mask].has_steps())
    at.align_input(place::mask, 1, at.inputs[place::x]);
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    if (!at.inputs[i].has_steps()) continue;
    if (!goes_along(i) || (i != place::x && i != place::mask))
      at.refuse("takes the steps as its weights or its first state");
    at.need_plain(at.inputs[i]);
  }

  Tensors inputs = at.tensors();
  const Tensor& x = inputs[place::x];
  const Tensor zeros =
      ops::zeros({dim(x, 0), dims_of(inputs[place::recurrent_kernel])[0]}, x.dtype());
  const int states = spec.cell == Cell::lstm ? 2 : 1;
  Carry carry(at);
  for (Tensor& state : std::span(inputs).subspan(place::h, states))
    state = carry.read(type_of(state).is_left_out() ? zeros : state);
  const bool gives_sequence = spec.return_sequences;
  spec.return_sequences |= is_masked;
  const Tensors outputs = apply_multi(*at.node.op, inputs, spec);
  Tensors kept(outputs.begin() + 1, outputs.begin() + 1 + states);
  Tensor sequence = outputs[0];
  Tensor last = outputs[1];
  if (is_masked) {
    // A masked step repeats the output before it, which may be that of an earlier piece.
    const Tensor before = ops::expand_dims(carry.read(zeros), 1);
    if (!spec.zero_output_for_mask) {
      const Tensor has_begun = ops::cumsum(cast_to(inputs[place::mask], int32), 1) > 0;
      sequence = ops::where(ops::expand_dims(has_begun, 2), sequence, before);
    }
    last = ops::take(ops::concatenate({before, sequence}, 1), -1, 1);
    kept.push_back(last);
  }
  Pieces pieces{gives_sequence ? at.inputs[place::x].with(carry.keep(sequence, kept))
                               : at.so_far(carry.keep(last, kept))};
  for (int i = 0; i < states; ++i) pieces.push_back(at.so_far(carry.keep(kept[i], kept)));
  return pieces;
}

Pieces stream_attention(StreamedNode& at) {
  namespace place = attention_input;
  const auto& spec = at.node.attributes.as<AttentionSpec>();
  const auto goes_along = [&](int i) {
    return at.inputs[i].has_steps() && at.inputs[i].steps.axis == 1;
  };
  const bool is_banded =
      spec.ahead != AttentionSpec::unlimited || spec.behind != AttentionSpec::unlimited;
  if (!goes_along(place::key) && !goes_along(place::value)) {
    Pieces outputs = stream_apart(at, place_attention);
    if (is_banded && outputs[0].has_steps() && outputs[0].steps.axis == 1)
      at.refuse("has a causal mask or a window over keys that pass whole");
    return outputs;
  }
  if (spec.ahead > 0) at.refuse("looks ahead: it attends to later steps; see use_causal_mask");
  if (spec.dropout > 0) at.refuse("drops out weights, as in training");
  at.refuse_summaries();
  const Piece like = at.inputs[goes_along(place::key) ? place::key : place::value];
  Tensor rows = dim(at.inputs[0].tensor, 0);
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    if (i != place::draws && dims_of(at.inputs[i].tensor)[0] != 1)
      rows = dim(at.inputs[i].tensor, 0);
    if (i > place::value) continue;
    if (!at.inputs[i].has_steps()) at.align_input(i, 1, like);
    if (!goes_along(i)) at.refuse("has the steps on different axes of its inputs");
    at.need_plain(at.inputs[i]);
  }
  Tensors inputs = at.tensors();
  inputs.resize(place::value + 1);
  for (Tensor& x : inputs) {
    if (dims_of(x)[0] != 1 || type_of(rows).symbol == 1) continue;
    ops::Extents shape = extents_of(x);
    shape[0] = rows;
    x = ops::broadcast_to(x, shape);
  }
  for (const Tensor& mask : cached_masks(at, {rows, dim(inputs[0], 1), dims_of(inputs[0])[2]}))
    inputs.push_back(mask);
  return {like.with(cached_attention(at.streamer.new_place(at, cached_attention_rings), spec,
                                     at.streamer.max_history, std::move(inputs)))};
}

}  // namespace switchyard::detail
