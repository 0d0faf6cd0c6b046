// The rules of ops that read or take the number of steps.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "passes/streaming/rules.hpp"

namespace switchyard::detail {
namespace {

// The axis of the output whose size an input is. Shape rules carry a symbol there.
int axis_sized_by(const Node& node, std::size_t input) {
  Tensors probes = node.copy_of_inputs();
  const Index symbol = new_row_symbol();
  probes[input] = make_placeholder({int32, {}, symbol});
  const Dims shape = dims_of(apply(*node.op, std::move(probes), node.attributes));
  return static_cast<int>(std::ranges::find(shape, symbol) - shape.begin());
}

// The sizes that a reshape or a broadcast is given: an input's position, or none.
std::vector<std::optional<std::size_t>> extent_inputs(const Node& node) {
  std::vector<std::optional<std::size_t>> places;
  std::size_t next = node.op->first_extent;
  for (const Index size : node.attributes.as<ExtentList>().sizes)
    places.push_back(size == ExtentList::from_input ? std::optional(next++) : std::nullopt);
  return places;
}

// Those sizes, which must be timeless. That of `steps_axis` is left to the caller, as -1.
ops::Extents other_extents(StreamedNode& at, int steps_axis) {
  ops::Extents shape;
  for (const std::optional<std::size_t>& input : extent_inputs(at.node)) {
    if (std::ssize(shape) == steps_axis) {
      shape.emplace_back(ExtentList::free);
    } else if (input) {
      const Piece size = at.streamer.as_value(at.inputs[*input], at.node.inputs[*input]);
      if (size.role != Role::timeless) at.refuse("takes a size that grows with the sequence");
      shape.emplace_back(size.tensor);
    } else {
      shape.emplace_back(at.node.attributes.as<ExtentList>().sizes[shape.size()]);
    }
  }
  return shape;
}

// In memory, a reshaped tensor still runs over (before, steps, after). An axis of the target
// must hold the middle factor whole.
Steps steps_after_reshape(const StreamedNode& at) {
  const Steps& own = at.inputs[0].steps;
  const Dims& source = at.streamer.measures.of(at.node.inputs[0]);
  const Dims& target = at.streamer.measures.of(at.node.output());
  const auto holds_sizes = [](const Dims& shape) { return shape.known() && shape.size() > 0; };
  if (holds_sizes(source) && holds_sizes(target)) {
    // A shift counts entries, so those are then what must stay together.
    const Index inner = own.is_shifted() ? 1 : own.inner;
    const Index length = source[own.axis] / (own.outer * inner);
    const Index after = inner * source.product(own.axis + 1, source.rank());
    const std::vector<Index>& given = at.node.attributes.as<ExtentList>().sizes;
    const auto inputs = extent_inputs(at.node);
    std::optional<Steps> found;
    int best = -1;
    for (int axis = 0; axis < target.rank(); ++axis) {
      const Index later = target.product(axis + 1, target.rank());
      if (after % later != 0 || target[axis] % (after / later * length) != 0) continue;
      // A fixed length of 1 fits several axes, and then the reshape's wording decides.
      const bool is_counted = inputs[axis] && at.inputs[*inputs[axis]].role == Role::count;
      const bool makes_rows = at.streamer.one_step_becomes_rows && axis == 0 &&
                              given[0] == ExtentList::free && source.rank() > 1 &&
                              target == source.without(1);
      const int fit = is_counted ? 3 : makes_rows ? 2 : axis == own.axis ? 1 : 0;
      if (fit < best) continue;
      best = fit;
      found = own.on_axis(axis);
      found->inner = after / later;
      found->outer = target[axis] / (found->inner * length);
    }
    if (found && !own.is_shifted()) return *found;
    if (found && !found->is_merged() && found->inner == 1) return own.on_axis(found->axis);
    if (found) at.streamer.refuse_shift(at.inputs[0]);
  }
  at.refuse("reshapes the steps so that no one axis holds them");
}

}  // namespace

Pieces stream_dim(StreamedNode& at) {
  const Piece& x = at.inputs[0];
  if (!x.has_steps()) return stream_whole(at);
  const Tensor size = clone_node(at.node, at.tensors())[0];
  const int axis =
      at.node.is(dim_op) ? dims_of(x.tensor).axis(at.node.attributes.as<AlongAxis>().axis) : 0;
  if (axis != x.steps.axis) return {{size}};
  const bool has_total =
      !x.steps.is_merged() && x.steps.inner == 1 && at.scope.kind != StreamScope::Kind::tokens;
  return {{size, Role::count, x.steps, x.cause,
           has_total ? at.scope.start + size - x.steps.withheld : Tensor()}};
}

Pieces stream_measure(StreamedNode& at) {
  if (at.node.known) return {{make_constant(*at.node.known)}};
  return {at.lost()};
}

Pieces stream_multiply(StreamedNode& at) {
  for (int side = 0; side < 2; ++side) {
    const Piece& count = at.inputs[side];
    const Piece& factor = at.inputs[1 - side];
    if (count.role != Role::count || factor.role != Role::timeless || count.steps.is_shifted() ||
        dims_of(factor.tensor).rank() != 0) {
      continue;
    }
    // Only a reshape can tell how the product is laid out.
    Steps merged = count.steps;
    merged.outer = unknown_size;
    return {{count.tensor * factor.tensor, Role::count, merged, nullptr,
             count.total.defined() ? count.total * factor.tensor : Tensor()}};
  }
  return stream_apart(at, place_broadcast);
}

Pieces stream_arange(StreamedNode& at) {
  const Piece& count = at.inputs[0];
  if (count.steps.is_merged() || at.scope.kind == StreamScope::Kind::tokens)
    at.refuse("numbers the steps together with another axis");
  return {{at.positions(count.steps, count.tensor), Role::stepwise, count.steps.on_axis(0),
           count.cause}};
}

Pieces stream_sized(StreamedNode& at) {
  const Node& node = at.node;
  if (node.op->first_extent > 0) at.take_values(0, 1);
  if (node.op->first_extent > 0 && at.inputs[0].has_steps()) {
    const Piece x = at.inputs[0];
    const int axis = place_broadcast(node, 0, x.steps.axis);
    if (dims_of(node.inputs[0])[x.steps.axis] == 1 && node.types[0].shape[axis] != 1)
      at.refuse("spreads the one step of its input over an axis");
    for (std::size_t i = 1; i < at.inputs.size(); ++i) {
      if (at.inputs[i].role == Role::count && axis_sized_by(node, i) != axis)
        at.refuse("relates each step to every other");
    }
    ops::Extents shape = other_extents(at, axis);
    shape[axis] = size_of_steps(x);
    return {{ops::broadcast_to(x.tensor, shape), Role::stepwise, x.steps.on_axis(axis), x.cause}};
  }
  const auto is_count = [](const Piece& input) { return input.role == Role::count; };
  const auto found = std::ranges::find_if(at.inputs, is_count);
  if (std::ranges::count_if(at.inputs, is_count) != 1 || found->steps.outer == unknown_size)
    return stream_whole(at);
  at.refuse_summaries();
  const Piece& count = *found;
  const int axis = axis_sized_by(node, found - at.inputs.begin());
  if (node.op->first_extent > 0) {
    const int own = axis - place_broadcast(node, 0, 0);
    if (own >= 0 && dims_of(node.inputs[0])[own] != 1) {
      at.inputs[0].tensor =
          at.beside_steps(at.inputs[0], node.inputs[0], own, count.steps, count.tensor);
    }
  }
  return {
      {clone_node(node, at.tensors())[0], Role::stepwise, count.steps.on_axis(axis), count.cause}};
}

Pieces stream_reshape_like(StreamedNode& at) {
  const auto values_after_steps = [&](int input) {
    const Dims& shape = at.streamer.measures.of(at.node.inputs[input]);
    const Steps& steps = at.inputs[input].steps;
    const bool is_clear = at.inputs[input].has_steps() && shape.known() && !steps.is_shifted();
    return is_clear ? steps.inner * shape.product(steps.axis + 1, shape.rank()) : -1 - input;
  };
  if (values_after_steps(0) != values_after_steps(1))
    at.refuse("reshapes the steps so that no one axis holds them");
  return {at.inputs[1].with(clone_node(at.node, at.tensors())[0])};
}

Pieces stream_reshape(StreamedNode& at) {
  if (!at.inputs[0].has_steps()) return stream_whole(at);
  const Piece x = at.inputs[0];
  const Steps steps = steps_after_reshape(at);
  ops::Extents shape = other_extents(at, steps.axis);
  const Dims& declared = at.node.types[0].shape;
  const std::vector<Index>& given = at.node.attributes.as<ExtentList>().sizes;
  // With the steps free, a -1 elsewhere could no longer be worked out while building.
  bool has_other_free_size = false;
  for (int axis = 0; axis < declared.rank(); ++axis) {
    if (axis == steps.axis || given[axis] != ExtentList::free) continue;
    if (declared[axis] >= 0) {
      shape[axis] = declared[axis];
    } else if (at.scope.kind != StreamScope::Kind::tokens &&
               at.streamer.measures.of(at.node.output())[axis] == at.scope.measured_rows) {
      shape[axis] = dim(at.scope.row_ids, 0);
    } else {
      has_other_free_size = true;
    }
  }
  const std::optional<std::size_t> input = extent_inputs(at.node)[steps.axis];
  if (input && at.inputs[*input].role == Role::count) {
    shape[steps.axis] = at.inputs[*input].tensor;
  } else if (has_other_free_size) {
    if (declared[steps.axis] < 0 || steps.is_shifted())
      at.refuse("takes the number of steps from elsewhere");
    shape[steps.axis] = at.streamer.steps * (steps.outer * steps.inner);
  }
  return {{ops::reshape(x.tensor, shape), Role::stepwise, steps, x.cause}};
}

}  // namespace switchyard::detail
