// The rules of ops that move along the steps by a fixed distance. Padding in front becomes a
// history of the stream, which a convolution, a pooling or a cut then uses up.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/convolution.hpp"
#include "ops/internal.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

void need_own_axis(const StreamedNode& at, const Piece& x) {
  if (x.steps.is_merged()) at.need_plain(x);
}

// The length of the whole along its steps, if it is fixed.
std::optional<Index> fixed_length(const StreamedNode& at) {
  const Index length = dims_of(at.node.inputs[0])[at.inputs[0].steps.axis];
  return length >= 0 ? std::optional(length) : std::nullopt;
}

// Leaves out what was withheld, as far as a history has made up for it.
Piece settled(Piece x) {
  const Index cut = std::min(x.steps.withheld, x.steps.extra);
  if (cut == 0) return x;
  x.tensor = slice_axis(x.tensor, x.steps.axis, {}, -cut);
  x.steps.extra -= cut;
  x.steps.withheld -= cut;
  x.steps.unsettled = std::max<Index>(x.steps.unsettled - cut, 0);
  return x;
}

// `prefix` has the shape of `x` with `count` steps, or is undefined for zeros.
Piece after_history(StreamedNode& at, Piece x, Index count, const Tensor& prefix) {
  if (count == 0) return x;
  need_own_axis(at, x);
  if (x.steps.unsettled > x.steps.extra) at.streamer.refuse_shift(x);
  const int axis = x.steps.axis;
  const auto as_lines = [&](const Tensor& own) {
    if (!own.defined()) return own;
    // Rows that stand after the steps are the lines.
    const bool has_lines = axis > 0 || (dims_of(own).rank() > 1 && is_rows(dims_of(x.tensor)[1]));
    return has_lines ? move_axis(own, axis, 1) : ops::expand_dims(own, 0);
  };
  const Tensor y = with_history(at.streamer.new_place(at), as_lines(x.tensor), count, x.steps.extra,
                                as_lines(prefix));
  x.tensor = y.rank() > x.tensor.rank() ? ops::squeeze(y, 0) : move_axis(y, 1, axis);
  x.steps.extra += count;
  if (x.steps.unsettled == 0) x.cause = &at.node;
  return settled(std::move(x));
}

// After `count` entries were added at the end.
Piece with_tail(const StreamedNode& at, Piece x, Index count) {
  if (count == 0) return x;
  need_own_axis(at, x);
  if (x.steps.withheld > 0) at.refuse("looks ahead: it moves the steps towards the start");
  if (x.steps.unsettled == 0) x.cause = &at.node;
  x.steps.extra += count;
  x.steps.unsettled += count;
  return x;
}

Piece last_step(StreamedNode& at, const Piece& x) {
  if (x.steps.withheld > 0) at.streamer.refuse_shift(x);
  // The history is what a piece of no steps gives.
  const Piece longer = after_history(at, x, 1, {});
  return at.so_far(slice_axis(longer.tensor, x.steps.axis, -1, {}));
}

// Some of the steps, of which a model may still want the shape, as for the first state of a scan.
Piece picked_steps(const StreamedNode& at, const Piece& x, std::optional<Index> count) {
  Piece picked = at.lost("picks steps by their positions, which a stream can do only for the last");
  if (!count) return picked;
  ops::Extents shape = extents_of(x.tensor);
  shape[x.steps.axis] = *count;
  return picked.with(ops::zeros(shape, x.tensor.dtype()));
}

Piece cut_steps(StreamedNode& at, Piece x, const SliceSpec::Cut& cut) {
  if (cut.step != 1) at.refuse(cut.step < 0 ? "looks ahead: it reverses the steps" : "skips steps");
  const std::optional<Index> length = fixed_length(at);
  Index front = cut.start.value_or(0);
  Index back = cut.stop ? -*cut.stop : 0;
  if (length && front < 0) front = std::max<Index>(front + *length, 0);
  if (length && cut.stop && back <= 0) back = std::max<Index>(back + *length, 0);
  if (front == 0 && back == 0 && (length || !cut.stop)) return x;
  need_own_axis(at, x);
  const bool ends_at_last = back == 0 && (length || !cut.stop);
  if (ends_at_last && (front == -1 || (length && front == *length - 1 && front > x.steps.extra)))
    return last_step(at, x);
  if (front == 0 && cut.stop == 1 && (!length || back > x.steps.extra))
    return picked_steps(at, x, 1);
  if (front < 0 || (back <= 0 && !ends_at_last)) return picked_steps(at, x, {});
  if (front > x.steps.extra) at.refuse("looks ahead: it cuts off the first steps");
  if (front > 0) x.tensor = slice_axis(x.tensor, x.steps.axis, front, {});
  x.steps.extra -= front;
  x.steps.withheld += back;
  if (back > x.steps.extra && x.steps.unsettled == 0) x.cause = &at.node;
  return settled(std::move(x));
}

// Of a convolution or a pooling, which treats all axes but the spatial ones as a product does.
template <class Spec>
Pieces slide_along_steps(StreamedNode& at, Spec spec, const AxisPair& size) {
  Sliding& sliding = spec.sliding;
  at.refuse_summaries();
  const Piece& x = at.inputs[0];
  const int spatial = x.steps.axis - 1;
  const bool is_spatial = x.has_steps() && spatial >= 0 && spatial + 2 < x.tensor.rank();
  if (!is_spatial || std::ranges::count_if(at.inputs, &Piece::has_steps) > 1)
    return stream_apart(at, place_first_axis);
  if (sliding.strides[spatial] != 1) at.refuse("has a stride along the steps");
  const Index reach = (size[spatial] - 1) * sliding.dilations[spatial];
  if (reach > 0) need_own_axis(at, x);
  if (reach > 0 && sliding.padding != Padding::valid)
    at.refuse("looks ahead: its padding centres the window; a causal one does not");
  if (reach > x.steps.extra) {
    at.refuse(fmt::format("looks ahead: its window needs {} steps of padding in front, and has {}",
                          reach, x.steps.extra));
  }
  sliding.may_give_nothing = true;
  Piece y = x.with(apply(*at.node.op, at.tensors(), spec));
  y.steps.extra -= reach;
  return {y};
}

// A causal convolution, on the taps of each step: it never reads the rest of a long history.
Tensor convolve_taps(StreamedNode& at, const Tensor& x, const ConvolutionSpec& spec) {
  const Tensor& kernel = at.inputs[1].tensor;
  const Dims& shape = dims_of(kernel);
  const Tensor taps =
      causal_taps(at.streamer.new_place(at), x, shape[0], spec.sliding.dilations[0]);
  if (spec.groups == 1)
    return ops::matmul(taps, ops::reshape(kernel, {shape[0] * shape[1], shape[2]}));
  return convolution(ops::reshape(taps, {dim(x, 0), dim(x, 1) * shape[0], shape[1] * spec.groups}),
                     kernel, {.strides = {shape[0], 1}, .may_give_nothing = true}, spec.groups);
}

}  // namespace

Pieces stream_pad(StreamedNode& at) {
  at.take_values(0, 2);
  if (!at.inputs[0].has_steps()) return stream_whole(at);
  at.refuse_summaries();
  const Piece& x = at.inputs[0];
  const Tensor& value = at.inputs[1].tensor;
  PadSpec spec = at.node.attributes.as<PadSpec>();
  const Index before = std::exchange(spec.axes[x.steps.axis].before, 0);
  const bool pads_more = std::ranges::any_of(
      spec.axes, [](const PadSpec::Widths& widths) { return widths.before + widths.after > 0; });
  const Tensor y = pads_more ? apply(*at.node.op, {x.tensor, value}, spec) : x.tensor;
  Tensor prefix;
  if (zero_padding_of(at.node) == nullptr) {
    ops::Extents shape = extents_of(y);
    shape[x.steps.axis] = before;
    prefix = ops::broadcast_to(value, shape);
  }
  return {
      after_history(at, with_tail(at, x.with(y), spec.axes[x.steps.axis].after), before, prefix)};
}

Pieces stream_concatenate(StreamedNode& at) {
  const int axis = at.node.types[0].shape.axis(at.node.attributes.as<AlongAxis>().axis);
  const auto found = std::ranges::find_if(
      at.inputs, [&](const Piece& part) { return part.has_steps() && part.steps.axis == axis; });
  if (found == at.inputs.end()) return stream_apart(at, place_same_axis);
  at.refuse_summaries();
  if (std::ranges::count_if(at.inputs, &Piece::has_steps) > 1)
    at.refuse("looks ahead: it puts one sequence after another");
  const auto steps_in = [&](const Tensor& part) {
    if (dims_of(part)[axis] < 0) at.refuse("joins the steps to a part whose length is not fixed");
    return dims_of(part)[axis];
  };
  Piece y = *found;
  for (auto part = found + 1; part != at.inputs.end(); ++part) {
    y = with_tail(at, y.with(ops::concatenate({y.tensor, part->tensor}, axis)),
                  steps_in(part->tensor));
  }
  for (auto part = std::make_reverse_iterator(found); part != at.inputs.rend(); ++part)
    y = after_history(at, y, steps_in(part->tensor), part->tensor);
  return {y};
}

Pieces stream_slice(StreamedNode& at) {
  Piece x = at.inputs[0];
  SliceSpec others;
  std::vector<SliceSpec::Cut> own;
  for (const SliceSpec::Cut& cut : at.node.attributes.as<SliceSpec>().cuts)
    (dims_of(x.tensor).axis(cut.axis) == x.steps.axis ? own : others.cuts).push_back(cut);
  if (own.size() > 1) at.refuse("cuts the steps twice at once");
  if (!others.cuts.empty()) x.tensor = apply(*at.node.op, {x.tensor}, others);
  return {own.empty() ? x : cut_steps(at, x, own[0])};
}

Pieces stream_take(StreamedNode& at) {
  const Piece& x = at.inputs[0];
  if (!x.has_steps() || place_after_take(at.node, 0, x.steps.axis) != mixed_axis)
    return stream_apart(at, place_after_take);
  const auto& index = node_of(at.node.inputs[1]).known;
  const Index wanted =
      index && index->shape().rank() == 0 ? index->astype(int64).item<Index>() : -2;
  const bool is_last = (wanted == -1 && at.node.attributes.as<TakeSpec>().wraps) ||
                       (wanted >= 0 && fixed_length(at) == wanted + 1);
  const Piece y = is_last
                      ? last_step(at, x)
                      : picked_steps(at, x, wanted == 0 ? std::optional<Index>(1) : std::nullopt);
  return {y.tensor.defined() ? y.with(ops::squeeze(y.tensor, x.steps.axis)) : y};
}

Pieces stream_convolution(StreamedNode& at) {
  ConvolutionSpec spec = at.node.attributes.as<ConvolutionSpec>();
  const Dims& kernel = dims_of(at.node.inputs[1]);
  const Piece& x = at.inputs[0];
  const bool is_causal = spec.sliding.padding == Padding::causal;
  const Index reach = (kernel[0] - 1) * spec.sliding.dilations[0];
  if (kernel.rank() == 3 && reach > 0 && x.has_steps() && x.steps.axis == 1 &&
      spec.sliding.strides[0] == 1 && at.inputs[1].role == Role::timeless) {
    Piece plain = x;
    if (spec.sliding.padding == Padding::valid) {
      plain.tensor = without_history(x.tensor, reach);
      plain.steps.extra -= reach;
    }
    if (spec.sliding.padding != Padding::same && plain.tensor.defined() && plain.steps.extra == 0 &&
        plain.steps.unsettled == 0) {
      need_own_axis(at, x);
      return {plain.with(convolve_taps(at, plain.tensor, spec))};
    }
    if (is_causal) {
      at.inputs[0] = after_history(at, x, reach, {});
      spec.sliding.padding = Padding::valid;
    }
  }
  return slide_along_steps(at, spec, {kernel[0], kernel[1]});
}

// It treats the steps apart if each becomes a block of its own.
Pieces stream_transposed_convolution(StreamedNode& at) {
  const Piece& x = at.inputs[0];
  const int spatial = x.steps.axis - 1;
  if (!x.has_steps() || spatial < 0 || spatial + 2 >= x.tensor.rank() ||
      at.inputs[1].role != Role::timeless)
    return stream_apart(at, place_first_axis);
  const auto& spec = at.node.attributes.as<TransposedSpec>();
  const Index stride = spec.sliding.strides[spatial];
  if (dims_of(at.node.inputs[1])[spatial] != stride ||
      (stride > 1 && spec.sliding.dilations[spatial] > 1) ||
      spec.output_padding[spatial].has_value())
    at.refuse(
        "spreads each step over those of others, as it does unless its kernel's size is its "
        "stride");
  if (x.steps.is_shifted()) at.streamer.refuse_shift(x);
  Piece y = x.with(clone_node(at.node, at.tensors())[0]);
  y.steps.inner *= stride;
  return {y};
}

Pieces stream_pooling(StreamedNode& at) {
  const auto& spec = at.node.attributes.as<PoolingSpec>();
  return slide_along_steps(at, spec, spec.size);
}

}  // namespace switchyard::detail
