#include "passes/streaming/streamer.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

// Whether a tensor has one value all along an axis, since it was broadcast there.
bool is_uniform(const Tensor& x, int axis) {
  const Node& node = node_of(x);
  if (node.is(identity_op)) return is_uniform(node.inputs[0], axis);
  if (node.op->name == "repeat_rows") return axis == 0 || is_uniform(node.inputs[0], axis - 1);
  if (node.op->name != "broadcast_to" && !node.is(broadcast_like_op)) return dims_of(x)[axis] == 1;
  const int own = axis - (dims_of(x).rank() - dims_of(node.inputs[0]).rank());
  return own < 0 || is_uniform(node.inputs[0], own);
}

bool follows_steps(const Piece& piece) {
  return piece.role == Role::stepwise || piece.role == Role::count;
}

// Whether no value decides what a node reads of an input's shape.
bool is_foreseen(const Node& node, int input) {
  const Dims& shape = dims_of(node.inputs[input]);
  if (!shape.ranked()) return false;
  if (node.is(dim_op))
    return shape[shape.axis(node.attributes.as<AlongAxis>().axis)] != unknown_size;
  return std::ranges::count(shape, unknown_size) == 0;
}

}  // namespace

Tensor size_of_steps(const Piece& piece) { return dim(piece.tensor, piece.steps.axis); }

Tensor slice_axis(const Tensor& x, int axis, std::optional<Index> start,
                  std::optional<Index> stop) {
  std::vector<ops::Range> ranges(axis + 1);
  ranges.back() = {start, stop};
  return ops::slice(x, ranges);
}

StreamScope Streamer::steady_scope(const Tensor& row_ids, Index measured_rows) {
  return {StreamScope::Kind::steady, row_ids, measured_rows,
          steps_before({row_ids, rings_++}, steps)};
}

StatePlace Streamer::new_place(const StreamedNode& at, int rings) {
  if (at.scope.kind == StreamScope::Kind::turns)
    at.refuse("remembers earlier steps inside a loop, where each turn would need its own memory");
  if (at.scope.kind == StreamScope::Kind::tokens)
    at.refuse("mixes the steps that a choice or a loop has picked out");
  return {at.scope.row_ids, std::exchange(rings_, rings_ + rings)};
}

Pieces Streamer::run(const Function& function, Pieces arguments, const StreamScope& scope) {
  const Ordering ordering(function);
  Pieces pieces = std::move(arguments);
  pieces.resize(ordering.tensor_count());
  for (std::size_t i = 0; i < ordering.size(); ++i) {
    const Node& node = *ordering.nodes()[i];
    const OriginScope origin(node);
    StreamedNode at{*this, scope, node, {}};
    for (const int input : ordering.inputs(i)) at.inputs.push_back(pieces[input]);
    InputSet sources = 0;
    for (const Piece& input : at.inputs) sources |= input.sources;
    if (std::ranges::any_of(at.inputs, &Piece::has_steps)) serving |= sources;
    Pieces outputs = run_node(at);
    outputs.resize(node.types.size(),
                   outputs[0].role == Role::lost ? Piece(outputs[0]) : at.lost());
    for (Piece& output : outputs) output.sources = sources;
    std::ranges::move(outputs, pieces.begin() + ordering.first_output(i));
  }
  Pieces results;
  for (const int result : ordering.results())
    results.push_back(as_value(pieces[result], function.results[results.size()]));
  return results;
}

Pieces Streamer::run_node(StreamedNode& at) {
  const Node& node = at.node;
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    Piece& input = at.inputs[i];
    const bool has_shape =
        input.role == Role::so_far || (input.role == Role::lost && input.tensor.defined());
    if (has_shape && i >= node.op->first_shape_only && is_foreseen(node, i)) input = {input.tensor};
    // A reshape has no need of the size that it is given for the steps.
    if (input.role == Role::lost && (node.op->name != "reshape" || i == 0)) return {input.with({})};
  }
  try {
    if (std::ranges::none_of(at.inputs, follows_steps)) return stream_whole(at);
    if (const StreamRule rule = stream_rule_of(*node.op)) return rule(at);
    if (std::ranges::none_of(at.inputs, &Piece::has_steps)) return stream_whole(at);
  } catch (const ShapeError& error) {
    refuse(node, fmt::format("does not fit a piece of any length: {}", error.what()));
  }
  refuse(node, fmt::format("applies {} to the steps, which has no rule for pieces", node.op->name));
}

Pieces stream_whole(StreamedNode& at) {
  const Node& node = at.node;
  for (std::size_t i = 0; i < at.inputs.size(); ++i) {
    const Piece& input = at.inputs[i];
    if (input.role == Role::count && !input.total.defined() && !node_of(node.inputs[i]).known)
      return {at.lost()};
  }
  at.take_values(0, at.inputs.size());
  const Node* cause = has_op_with(is_random, node) ? &node : nullptr;
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    if (at.inputs[i].role != Role::so_far) continue;
    if (i >= node.op->first_extent) at.refuse("takes a size that grows with the sequence");
    cause = at.inputs[i].cause;
  }
  Pieces outputs;
  for (const Tensor& output : clone_node(node, at.tensors()))
    outputs.push_back({output, cause != nullptr ? Role::so_far : Role::timeless, {}, cause});
  return outputs;
}

Piece Streamer::as_value(const Piece& piece, const Tensor& whole) const {
  if (piece.role == Role::lost) refuse(*piece.cause, piece.loss);
  if (piece.role != Role::count) return piece;
  if (const auto& fixed = node_of(whole).known) return {make_constant(*fixed)};
  if (!piece.total.defined()) refuse(node_of(whole), "computes with a count of all rows' steps");
  return {piece.total, Role::so_far, {}, &node_of(whole)};
}

std::string Streamer::describe(const Node& node) const {
  if (!node.origin) return fmt::format("the op {}", node.is(dim_op) ? "shape" : node.op->name);
  std::string text = fmt::format("layer \"{}\"", *node.origin);
  for (auto caller = callers_.find(node.origin.get());
       caller != callers_.end() && caller->second != nullptr;
       caller = callers_.find(caller->second)) {
    text += fmt::format(" in \"{}\"", *caller->second);
  }
  return text;
}

void Streamer::refuse(const Node& node, std::string_view reason) const {
  fail("{} {}", describe(node), reason);
}

void Streamer::refuse_shift(const Piece& piece) const {
  const Steps& own = piece.steps;
  refuse(*piece.cause,
         own.unsettled > 0  ? "looks ahead: it adds steps at the end, and nothing cuts them off"
         : own.withheld > 0 ? "cuts off the last steps, and nothing puts as many in front"
                            : "puts steps in front, and no convolution or cut takes them off");
}

Tensors StreamedNode::tensors() const {
  Tensors list;
  for (const Piece& input : inputs) list.push_back(input.tensor);
  return list;
}

void StreamedNode::take_values(std::size_t begin, std::size_t end) {
  for (std::size_t i = begin; i < std::min(end, inputs.size()); ++i)
    inputs[i] = streamer.as_value(inputs[i], node.inputs[i]);
}

void StreamedNode::refuse_summaries() const {
  for (const Piece& input : inputs) {
    if (input.role != Role::so_far) continue;
    streamer.refuse(*input.cause,
                    fmt::format("{}, and {} hands that to every step",
                                has_op_with(is_random, *input.cause)
                                    ? "draws once for the whole sequence"
                                    : "looks ahead: its result depends on the whole sequence",
                                streamer.describe(node)));
  }
}

void StreamedNode::need_plain(const Piece& piece) const {
  if (piece.steps.is_shifted()) streamer.refuse_shift(piece);
  if (piece.steps.is_merged()) refuse("goes along an axis where the steps are merged with another");
}

Tensor StreamedNode::beside_steps(const Piece& table, const Tensor& whole, int axis,
                                  const Steps& like, const Tensor& size) const {
  if (is_uniform(whole, axis)) {
    ops::Extents shape = extents_of(table.tensor);
    shape[axis] = size;
    return ops::broadcast_to(slice_axis(table.tensor, axis, 0, 1), shape);
  }
  if ((table.sources & streamer.rivals) != 0 || dims_of(whole)[axis] < 0)
    refuse("pairs the steps with those of an input that passes whole");
  if (like.is_merged() || like.withheld > 0 || scope.kind == StreamScope::Kind::tokens)
    refuse("pairs a table of positions with steps that were merged or cut");
  return ops::take(table.tensor, positions(like, size), axis);
}

Tensor StreamedNode::positions(const Steps& like, const Tensor& size) const {
  const Tensor start =
      like.inner == 1 ? scope.start : steps_before(streamer.new_place(*this), size - like.extra);
  return start + ops::arange(size);
}

void StreamedNode::align_input(std::size_t input, int axis, const Piece& like) {
  inputs[input] = {
      beside_steps(inputs[input], node.inputs[input], axis, like.steps, size_of_steps(like)),
      Role::stepwise, like.steps.on_axis(axis), like.cause};
}

}  // namespace switchyard::detail
