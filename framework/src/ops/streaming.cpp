#include "ops/streaming.hpp"

#include <limits>

#include "graph/leaves.hpp"
#include "graph/ordering.hpp"
#include "graph/rows.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {
namespace {

constexpr unsigned stateful = is_pinned | is_unfoldable | is_internal;

// Input 0 is the data and input 1 the rows' ids, in all of these ops.
struct RingSpec {
  int ring = 0;
  bool is_shared = false;
  Index reach = 0;    // How many entries before a piece are read.
  Index overlap = 0;  // For a history.
  Index spacing = 1;  // For taps.

  Index taps() const { return reach / spacing + 1; }
};

// The bytes of one entry of (lines, steps, ...).
Index step_bytes(const Dims& shape, DType dtype) {
  return shape.product(2, shape.rank()) * bytes_of(dtype);
}

RingLines ring_of(const Kernel& k) { return {k, k.attributes<RingSpec>().ring, k.in(1)}; }

void steps_before_kernel(Kernel& k) {
  const RingLines ring = ring_of(k);
  const int steps = *k.in(0).as<int>();
  require(ring.start(0) + steps <= std::numeric_limits<int>::max(),
          "the stream's positions no longer fit int32; call reset_states");
  *k.out(0).as<int>() = static_cast<int>(ring.start(0));
  ring.advance(steps);
}

constinit const OpDef steps_before_op{.name = "positions",
                                      .min_inputs = 2,
                                      .flags = stateful,
                                      .infer = same_shape,
                                      .kernel = steps_before_kernel,
                                      .row_wise = never_row_wise};

void history_kernel(Kernel& k) {
  const auto& spec = k.attributes<RingSpec>();
  const Value& x = k.in(0);
  const Value& prefix = k.in(2);
  const RingLines ring = ring_of(k);
  const Index entry = step_bytes(x.shape, x.dtype);
  const Index length = x.shape[1];
  ring.check(x.shape[0], entry);
  for (Index line = 0; line < x.shape[0]; ++line) {
    std::byte* y = as_bytes(k.out(0).data) + line * (spec.reach + length) * entry;
    const std::byte* piece = as_bytes(x.data) + line * length * entry;
    const Index kept = std::min(spec.reach, ring.start(line));
    const Index missing = spec.reach - kept;
    if (prefix.is_left_out()) {
      zero_bytes(y, missing * entry);
    } else {
      copy_bytes(y, as_bytes(prefix.data) + (line * spec.reach + kept) * entry, missing * entry);
    }
    ring.read(line, ring.start(line) - kept, kept, y + missing * entry);
    copy_bytes(y + spec.reach * entry, piece, length * entry);
    ring.append(line, piece, length - spec.overlap);
  }
  ring.advance(length - spec.overlap);
}

void infer_history(Inference& in) {
  Dims shape = in.shape_of_rank_at_least(0, 2);
  const Index steps = shape[1];
  shape[1] = in.attributes<RingSpec>().reach;
  if (!in.inputs[2]->is_left_out()) {
    require(in.dtype(2) == in.dtype(0) && compatible(in.shape(2), shape),
            "shape {} does not fit in front of shape {}", in.shape(2), in.shape(0));
  }
  shape[1] = steps < 0 ? unknown_size : steps + shape[1];
  in.outputs[0].shape = shape;
}

constinit const OpDef history_op{.name = "history",
                                 .min_inputs = 3,
                                 .flags = stateful,
                                 .infer = infer_history,
                                 .kernel = history_kernel,
                                 .row_wise = never_row_wise};

void taps_kernel(Kernel& k) {
  const auto& spec = k.attributes<RingSpec>();
  const Value& x = k.in(0);
  const RingLines ring = ring_of(k);
  const Index entry = step_bytes(x.shape, x.dtype);
  const Index steps = x.shape[1];
  const Index taps = spec.taps();
  ring.check(x.shape[0], entry);
  for (Index line = 0; line < x.shape[0]; ++line) {
    ring.append(line, as_bytes(x.data) + line * steps * entry, steps);
    for (Index tap = 0; tap < taps; ++tap) {
      const Index first = ring.start(line) - spec.reach + tap * spec.spacing;
      const auto target = [&](Index step) {
        return as_bytes(k.out(0).data) + ((line * steps + step) * taps + tap) * entry;
      };
      Index step = 0;
      for (; step < std::min(steps, -first); ++step) zero_bytes(target(step), entry);
      while (step < steps) {
        const Index count = ring.run_from(first + step, steps - step);
        // A convolution's input is real, so it is whole floats.
        const Index floats = entry / Index{sizeof(float)};
        spread_rows(reinterpret_cast<const float*>(ring.at(line, 0, first + step)), count, floats,
                    reinterpret_cast<float*>(target(step)), taps * floats);
        step += count;
      }
    }
  }
  ring.advance(steps);
}

void infer_taps(Inference& in) {
  Dims shape = in.shape_of_rank_at_least(0, 3);
  if (shape[2] >= 0) shape[2] *= in.attributes<RingSpec>().taps();
  in.outputs[0].shape = shape;
}

constinit const OpDef taps_op{.name = "taps",
                              .min_inputs = 2,
                              .flags = stateful,
                              .infer = infer_taps,
                              .kernel = taps_kernel,
                              .row_wise = never_row_wise};

// A carried value is one entry of each line. The lines are its rows, or else it is one.
struct CarriedLines {
  CarriedLines(const Dims& shape, DType dtype, bool is_shared)
      : count(is_shared ? 1 : shape[0]),
        bytes(shape.product(is_shared ? 0 : 1, shape.rank()) * bytes_of(dtype)) {}

  Index count, bytes;
};

void carried_kernel(Kernel& k) {
  const Value& initial = k.in(0);
  const RingLines ring = ring_of(k);
  const CarriedLines lines(initial.shape, initial.dtype, ring.shape().is_shared);
  ring.check(lines.count, lines.bytes);
  for (Index line = 0; line < lines.count; ++line) {
    const Index offset = line * lines.bytes;
    copy_bytes(as_bytes(k.out(0).data) + offset,
               ring.start(line) == 0 ? as_bytes(initial.data) + offset
                                     : ring.at(line, 0, ring.start(line) - 1),
               lines.bytes);
  }
}

constinit const OpDef carried_op{.name = "carried",
                                 .min_inputs = 2,
                                 .flags = stateful,
                                 .infer = same_shape,
                                 .kernel = carried_kernel,
                                 .row_wise = never_row_wise};

void keeping_kernel(Kernel& k) {
  const Value& value = k.in(2);
  const RingLines ring = ring_of(k);
  const CarriedLines lines(value.shape, value.dtype, ring.shape().is_shared);
  ring.check(lines.count, lines.bytes);
  for (Index line = 0; line < lines.count; ++line)
    ring.append(line, as_bytes(value.data) + line * lines.bytes, 1);
  ring.advance(1);
}

constinit const OpDef keeping_op{.name = "keeping",
                                 .min_inputs = 3,
                                 .flags = stateful | is_view,
                                 .infer = same_shape,
                                 .kernel = keeping_kernel,
                                 .row_wise = never_row_wise};

void infer_cached_attention(Inference& in) {
  namespace at = cached_attention_input;
  in.need_reals(0, 3);
  Dims shape = in.shape(at::query);
  for (int i = at::key; i <= at::key_mask; ++i) {
    require(in.inputs[i]->is_left_out() || compatible(in.shape(i).slice(0, 2), shape.slice(0, 2)),
            "shapes {} and {} differ in their rows or steps", shape, in.shape(i));
  }
  shape.back() = in.shape(at::value).back();
  in.outputs[0].shape = shape;
}

constinit const OpDef cached_attention_op{.name = "attention",
                                          .min_inputs = cached_attention_input::row_ids + 1,
                                          .flags = stateful,
                                          .infer = infer_cached_attention,
                                          .kernel = cached_attention_kernel,
                                          .row_wise = never_row_wise};

class RingPlanner {
 public:
  explicit RingPlanner(const std::function<Dims(const Tensor&)>& largest) : largest_(largest) {}

  void add(const Node& node) {
    if (node.is(cached_attention_op)) return add_cache(node);
    const bool has_steps = node.is(history_op) || node.is(taps_op);
    if (!has_steps && !node.is(carried_op) && !node.is(steps_before_op)) return;
    const auto& spec = node.attributes.as<RingSpec>();
    const Dims x = measure(node, 0);
    const DType dtype = node.inputs[0].dtype();
    RingShape ring{.rows = measure(node, 1)[0], .is_shared = spec.is_shared};
    const CarriedLines whole(x, dtype, spec.is_shared);
    ring.lines =
        (has_steps ? x[0] : whole.count) / (spec.is_shared ? 1 : std::max<Index>(ring.rows, 1));
    ring.capacity = has_steps ? spec.reach + x[1] : 2;
    ring.entry_bytes = has_steps ? step_bytes(x, dtype) : whole.bytes;
    ring_at(spec.ring) = ring;
  }

  std::vector<RingShape> rings;

 private:
  Dims measure(const Node& node, int input) const {
    const Dims shape = largest_(node.inputs[input]);
    require(shape.known(), "cannot stream: {} has a state of shape {}, whose size is not known",
            node.origin ? fmt::format("layer \"{}\"", *node.origin) : "the model", shape);
    return shape;
  }
  RingShape& ring_at(int number) {
    rings.resize(std::max<std::size_t>(rings.size(), number + 1));
    return rings[number];
  }

  void add_cache(const Node& node) {
    namespace at = cached_attention_input;
    const auto& spec = node.attributes.as<CachedAttentionSpec>();
    const Dims query = measure(node, at::query);
    RingShape ring{.rows = measure(node, at::row_ids)[0], .is_shared = spec.is_shared};
    ring.lines = query[0] / (spec.is_shared ? 1 : std::max<Index>(ring.rows, 1));
    ring.capacity = spec.has_window() ? spec.attention.behind + query[1] : spec.max_history;
    ring.entry_bytes = type_of(node.inputs[at::key_mask]).is_left_out() ? 0 : query[2];
    ring_at(spec.first_ring + 2) = ring;
    for (const int input : {at::key, at::value}) {
      const Dims shape = measure(node, input);
      ring.planes = shape[2];
      ring.entry_bytes = cached_entry_bytes(shape[3], node.types[0].dtype);
      ring_at(spec.first_ring + input - at::key) = ring;
    }
  }

  const std::function<Dims(const Tensor&)>& largest_;
};

}  // namespace

Tensor steps_before(const StatePlace& place, const Tensor& steps) {
  return apply(steps_before_op, {steps, place.row_ids}, RingSpec{place.ring, true});
}

Tensor with_history(const StatePlace& place, const Tensor& x, Index count, Index overlap,
                    const Tensor& prefix) {
  return apply(history_op, {x, place.row_ids, prefix.defined() ? prefix : left_out()},
               RingSpec{place.ring, !has_rows(x), count, overlap});
}

Tensor without_history(const Tensor& padded, Index count) {
  const Node& node = node_of(padded);
  if (!node.is(history_op) || !type_of(node.inputs[2]).is_left_out()) return {};
  const auto& spec = node.attributes.as<RingSpec>();
  return spec.reach == count && spec.overlap == 0 ? node.inputs[0] : Tensor();
}

Tensor causal_taps(const StatePlace& place, const Tensor& x, Index taps, Index spacing) {
  return apply(taps_op, {x, place.row_ids},
               RingSpec{place.ring, !has_rows(x), (taps - 1) * spacing, 0, spacing});
}

Tensor carried(const StatePlace& place, const Tensor& initial) {
  return apply(carried_op, {initial, place.row_ids}, RingSpec{place.ring, !has_rows(initial)});
}

Tensor keeping(const StatePlace& place, const Tensor& carrier, const Tensor& value) {
  return apply(keeping_op, {carrier, place.row_ids, value}, RingSpec{place.ring});
}

Tensor cached_attention(const StatePlace& place, const AttentionSpec& spec, Index max_history,
                        Tensors inputs) {
  for (Tensor& input : inputs) input = input.defined() ? input : left_out();
  inputs.push_back(place.row_ids);
  const bool is_shared = !has_rows(inputs[0]);
  return apply(cached_attention_op, std::move(inputs),
               CachedAttentionSpec{spec, max_history, place.ring, is_shared});
}

std::vector<RingShape> ring_shapes(const Function& graph,
                                   const std::function<Dims(const Tensor&)>& largest) {
  RingPlanner planner(largest);
  visit_nested(graph, [&](const Node& node) { planner.add(node); });
  return std::move(planner.rings);
}

}  // namespace switchyard::detail
