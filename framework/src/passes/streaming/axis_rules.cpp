// The table of rules, and those of the ops that treat the steps apart.
#include "ops/internal.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

int rank_of(const Node& node, int input) { return dims_of(node.inputs[input]).rank(); }
int output_rank(const Node& node) { return node.types[0].shape.rank(); }
int own_axis(const Node& node, int input) {
  return dims_of(node.inputs[input]).axis(node.attributes.as<AlongAxis>().axis);
}

int place_first_input(const Node& /*node*/, int input, int axis) {
  return input == 0 ? axis : mixed_axis;
}

int place_off_last_axis(const Node& node, int input, int axis) {
  return input == 0 && axis + 1 < rank_of(node, 0) ? axis : mixed_axis;
}

int place_off_own_axis(const Node& node, int input, int axis) {
  return axis == own_axis(node, input) ? mixed_axis : axis;
}

int place_without_own_axis(const Node& node, int input, int axis) {
  const int dropped = own_axis(node, input);
  return axis == dropped ? mixed_axis : axis - (axis > dropped ? 1 : 0);
}

int place_around_new_axis(const Node& node, int /*input*/, int axis) {
  return axis + (axis >= node.types[0].shape.axis(node.attributes.as<AlongAxis>().axis) ? 1 : 0);
}

int place_after_transpose(const Node& node, int /*input*/, int axis) {
  const std::vector<Index>& order = node.attributes.as<TransposeSpec>().axes;
  const Dims& shape = dims_of(node.inputs[0]);
  if (order.empty()) return shape.rank() - 1 - axis;
  return static_cast<int>(
      std::ranges::find_if(order, [&](Index from) { return shape.axis(from) == axis; }) -
      order.begin());
}

int place_after_matmul(const Node& node, int input, int axis) {
  const auto& spec = node.attributes.as<MatmulSpec>();
  const int from_end = rank_of(node, input) - axis;
  if (from_end > 2) return output_rank(node) - from_end;
  const int kept = input == 0 ? 2 : 1;
  const bool is_transposed = input == 0 ? spec.transposes_a : spec.transposes_b;
  return (from_end == kept) != is_transposed ? output_rank(node) - kept : mixed_axis;
}

int place_after_take_along(const Node& node, int input, int axis) {
  return input == 0 && place_after_take(node, 0, axis) == mixed_axis ? mixed_axis : axis;
}

int place_after_repeat_rows(const Node& /*node*/, int input, int axis) {
  return input == 0 ? axis + 1 : axis == 0 ? 0 : mixed_axis;
}

int place_by_rows(const Node& /*node*/, int /*input*/, int axis) {
  return axis == 0 ? 0 : mixed_axis;
}

int place_with_labels(const Node& node, int input, int axis) {
  return input == 0 ? place_off_last_axis(node, 0, axis) : axis;
}

template <AxisMap place>
Pieces apart(StreamedNode& at) {
  return stream_apart(at, place);
}

Pieces stream_identity(StreamedNode& at) { return {at.inputs[0]}; }

// The rows of `like` are all that it reads.
Pieces stream_repeat_rows(StreamedNode& at) {
  Piece& like = at.inputs[1];
  if (like.role == Role::stepwise && like.steps.axis != 0) like = {like.tensor};
  return stream_apart(at, place_after_repeat_rows);
}

// The stepwise input that the others follow. They must all put their steps on one output axis.
const Piece& leading_piece(const StreamedNode& at, AxisMap place, int& output_axis) {
  const Piece* leading = nullptr;
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    const Piece& input = at.inputs[i];
    if (!input.has_steps()) continue;
    const int axis = place(at.node, i, input.steps.axis);
    if (axis == mixed_axis)
      at.refuse(fmt::format("looks ahead: axis 1 of the input is taken for time, and {} mixes it",
                            at.node.op->name));
    if (dims_of(at.node.inputs[i])[input.steps.axis] == 1 && at.node.types[0].shape[axis] != 1)
      at.refuse("spreads the one step of its input over an axis");
    if (leading == nullptr) {
      leading = &input;
      output_axis = axis;
    } else if (axis != output_axis) {
      at.refuse(
          "relates each step to every other, which keeps no cache even under a causal mask. "
          "MultiHeadAttention, GroupQueryAttention and ops::dot_product_attention keep one");
    } else if (input.steps.outer != leading->steps.outer ||
               input.steps.inner != leading->steps.inner) {
      at.refuse("joins tensors whose steps were merged with other axes in different ways");
    } else if (input.steps.extra != leading->steps.extra ||
               input.steps.withheld != leading->steps.withheld) {
      at.streamer.refuse_shift(input.steps.is_shifted() ? input : *leading);
    } else if (input.steps.unsettled > leading->steps.unsettled) {
      leading = &input;
    }
  }
  return *leading;
}

}  // namespace

int place_first_axis(const Node& /*node*/, int input, int axis) {
  return input == 0 && axis == 0 ? 0 : mixed_axis;
}

int place_same_axis(const Node& /*node*/, int /*input*/, int axis) { return axis; }

int place_broadcast(const Node& node, int input, int axis) {
  return axis + output_rank(node) - rank_of(node, input);
}

int place_after_reduction(const Node& node, int /*input*/, int axis) {
  const auto& spec = node.attributes.as<ReductionSpec>();
  int place = spec.axes.empty() ? mixed_axis : axis;
  for (const Index given : spec.axes) {
    const int reduced = dims_of(node.inputs[0]).axis(given);
    if (reduced == axis) return mixed_axis;
    if (reduced < axis && !spec.keepdims) --place;
  }
  return place;
}

int place_after_take(const Node& node, int input, int axis) {
  const int taken = dims_of(node.inputs[0]).axis(node.attributes.as<TakeSpec>().axis);
  if (input == 1) return taken + axis;
  return axis == taken ? mixed_axis : axis < taken ? axis : axis + rank_of(node, 1) - 1;
}

Pieces stream_apart(StreamedNode& at, AxisMap place) {
  const Node& node = at.node;
  if (std::ranges::none_of(at.inputs, &Piece::has_steps)) return stream_whole(at);
  at.take_values(0, at.inputs.size());
  at.refuse_summaries();
  const auto is_ranked = [](const Tensor& x) { return dims_of(x).ranked(); };
  if (!std::ranges::all_of(node.inputs, is_ranked) || output_rank(node) < 0)
    at.refuse("has a tensor whose rank is not known");
  int output_axis = 0;
  const Piece leading = leading_piece(at, place, output_axis);
  for (int i = 0; i < std::ssize(at.inputs); ++i) {
    for (int axis = 0; axis < rank_of(node, i) && !at.inputs[i].has_steps(); ++axis) {
      const bool broadcasts = dims_of(node.inputs[i])[axis] == 1 && node.op->name != "concatenate";
      if (!broadcasts && place(node, i, axis) == output_axis) at.align_input(i, axis, leading);
    }
  }
  Pieces outputs;
  for (const Tensor& output : clone_node(node, at.tensors())) {
    outputs.push_back({output, Role::stepwise, leading.steps.on_axis(output_axis), leading.cause});
    // Further outputs are for gradients, but for the states of a recurrent layer.
    if (node.op->name != "recurrent") break;
  }
  return outputs;
}

StreamRule stream_rule_of(const OpDef& op) {
  static const auto& rules = *new std::map<std::string_view, StreamRule>{
      {"all", stream_reduction},
      {"any", stream_reduction},
      {"arange", stream_arange},
      {"argmax", apart<place_without_own_axis>},
      {"argmin", apart<place_without_own_axis>},
      {"argsort", apart<place_off_own_axis>},
      {"attention", stream_attention},
      {"bin_of", apart<place_first_input>},
      {"broadcast_like", apart<place_broadcast>},
      {"broadcast_to", stream_sized},
      {"concatenate", stream_concatenate},
      {"convolution", stream_convolution},
      {"cumsum", stream_cumsum},
      {"dim", stream_dim},
      {"dropout", apart<place_first_input>},
      {"expand_dims", apart<place_around_new_axis>},
      {"first_true", apart<place_same_axis>},
      {"identity", stream_identity},
      {"layer_normalization", apart<place_off_last_axis>},
      {"log_softmax", apart<place_off_own_axis>},
      {"loop", stream_loop},
      {"matmul", apart<place_after_matmul>},
      {"max", stream_reduction},
      {"mean", stream_reduction},
      {"min", stream_reduction},
      {"multiply", stream_multiply},
      {"pad", stream_pad},
      {"pooling", stream_pooling},
      {"print", apart<place_same_axis>},
      {"prod", stream_reduction},
      {"random_normal", stream_sized},
      {"random_uniform", stream_sized},
      {"recurrent", stream_recurrent},
      {"refusal", apart<place_broadcast>},
      {"repeat_rows", stream_repeat_rows},
      {"reshape", stream_reshape},
      {"reshape_like", stream_reshape_like},
      {"reverse_sequence", apart<place_by_rows>},
      {"row_count", stream_dim},
      {"shape", stream_measure},
      {"size", stream_measure},
      {"slice", stream_slice},
      {"softmax", apart<place_off_own_axis>},
      {"sparse_cross_entropy", apart<place_with_labels>},
      {"squeeze", apart<place_without_own_axis>},
      {"stop_gradient", apart<place_same_axis>},
      {"sum", stream_reduction},
      {"switch", stream_switch},
      {"take", stream_take},
      {"take_along_axis", apart<place_after_take_along>},
      {"top_k_indices", apart<place_off_last_axis>},
      {"transpose", apart<place_after_transpose>},
      {"transposed_convolution", stream_transposed_convolution}};
  if (const auto found = rules.find(op.name); found != rules.end()) return found->second;
  return op.math != Math::none ? apart<place_broadcast> : nullptr;
}

}  // namespace switchyard::detail
