// Ops that read entries by position.
#include "ops/gather.hpp"

#include <ranges>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/row_list.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

void need_integers(const Inference& in, int input) {
  require(is_integer(in.dtype(input)), "indices must be integers, got {}", in.dtype(input));
}

// The indices in input 1 as positions on an axis.
const Index* positions(Kernel& k, Index length) {
  auto* values = widened<Index>(k, k.in(1));
  const Index lowest = k.attributes<TakeSpec>().wraps ? -length : 0;
  for (Index i = 0; i < k.in(1).size; ++i) {
    require(values[i] >= lowest && values[i] < length, "index {} is outside [0, {})", values[i],
            length);
    if (values[i] < 0) values[i] += length;
  }
  return values;
}

// Calls visit(offset in the source, offset in the result, count) for each run that is moved.
template <bool along_axis, class Visit>
void for_each_run(Kernel& k, const Dims& source, const Visit& visit) {
  const int axis = source.axis(k.attributes<TakeSpec>().axis);
  const auto [outer, length, inner] = split_at(source, axis);
  const Index* position = positions(k, length);
  const Index taken = along_axis ? k.in(1).shape[axis] : k.in(1).size;
  for (Index i = 0, result = 0; i < outer; ++i) {
    for (Index n = 0; n < taken; ++n, result += inner) {
      if constexpr (along_axis) {
        for (Index j = 0; j < inner; ++j)
          visit((i * length + position[result + j]) * inner + j, result + j, 1);
      } else {
        visit((i * length + position[n]) * inner, result, inner);
      }
    }
  }
}

// In a large table each row is a miss in the caches, so later ones are asked for early.
void look_up_rows(Kernel& k) {
  constexpr Index rows_ahead = 16;
  constexpr Index work_of_a_miss = 1024;
  const Value& table = k.in(0);
  const Index* position = positions(k, table.shape[0]);
  const Index bytes = k.out(0).bytes() / k.in(1).size;
  const auto row = [&](Index i) { return as_bytes(table.data) + position[i] * bytes; };
  const Index work = 4 * bytes + (table.bytes() > (Index{4} << 20) ? work_of_a_miss : 0);
  k.threads().for_ranges(k.in(1).size, work, [&](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      const std::byte* later = row(std::min(i + rows_ahead, end - 1));
      __builtin_prefetch(later);
      __builtin_prefetch(later + std::min(bytes - 1, cache_line));
      copy_bytes(as_bytes(k.out(0).data) + i * bytes, row(i), bytes);
    }
  });
}

template <bool along_axis>
Dims taken_shape(const Inference& in, int source_input) {
  need_integers(in, 1);
  const Dims& source = in.shape(source_input);
  const Dims& indices = in.shape(1);
  const int axis = source.axis(in.attributes<TakeSpec>().axis);
  if constexpr (along_axis) {
    require(
        indices.rank() == source.rank() && compatible(indices.without(axis), source.without(axis)),
        "indices of shape {} must match shape {} except along axis {}", indices, source, axis);
    return indices;
  }
  return source.slice(0, axis).followed_by(indices).followed_by(
      source.slice(axis + 1, source.rank()));
}

template <bool along_axis>
struct Take {
  static const OpDef forward;
  // Inputs are the gradient, the indices and the source.
  static const OpDef backward;
  // The same in Form::rows. It is made after autodiff.
  static const OpDef listed_backward;

  // Along the first axis, any row of the source may be read.
  template <int source_input>
  static bool treats_rows_apart(const Node& node) {
    const Tensor& source = node.inputs[source_input];
    return has_rows(source) == (dims_of(source).axis(node.attributes.as<TakeSpec>().axis) != 0);
  }

  static void gather(Kernel& k) {
    const Index bytes = bytes_of(k.in(0).dtype);
    if (!along_axis && k.in(0).shape.axis(k.attributes<TakeSpec>().axis) == 0)
      return look_up_rows(k);
    for_each_run<along_axis>(k, k.in(0).shape, [&](Index from, Index to, Index count) {
      copy_bytes(as_bytes(k.out(0).data) + to * bytes, as_bytes(k.in(0).data) + from * bytes,
                 count * bytes);
    });
  }

  static void scatter(Kernel& k) {
    const Value& y = k.out(0);
    const Index bytes = bytes_of(y.dtype);
    zero_bytes(y.data, y.bytes());
    for_each_run<along_axis>(k, y.shape, [&](Index to, Index from, Index count) {
      std::byte* sum = as_bytes(y.data) + to * bytes;
      add_arrays(y.dtype, sum, as_bytes(k.in(0).data) + from * bytes, sum, count);
    });
  }

  static void list(Kernel& k) {
    const Value& dy = k.in(0);
    if (!dy.present || !k.in(1).present) return;
    const Dims& source = k.in(2).shape;
    const auto [outer, length, inner] =
        split_at(source, source.axis(k.attributes<TakeSpec>().axis));
    const Index width = along_axis ? 1 : inner;
    const Index count = k.in(1).size * (along_axis ? 1 : outer);
    require(dy.size == count * width, "shape {} is not that of the entries", dy.shape);
    k.managed(0).set_shape(source);
    RowList& rows =
        RowList::make(k.managed(0), count, width * bytes_of(dy.dtype), *k.context().arena);
    copy_bytes(rows.values, dy.data, dy.bytes());
    for_each_run<along_axis>(k, source, [&](Index to, Index /*from*/, Index /*count*/) {
      rows.ids[rows.count++] = to / std::max<Index>(width, 1);
    });
  }
};

template <bool along_axis>
constinit const OpDef Take<along_axis>::forward{
    .name = along_axis ? "take_along_axis" : "take",
    .min_inputs = 2,
    .saved = &saved_as<TakeSpec>,
    .infer = [](Inference& in) { in.outputs[0].shape = taken_shape<along_axis>(in, 0); },
    .kernel = gather,
    .gradient =
        [](const Backward& b) {
          return Tensors{apply(backward, {b.dy(), b.inputs[1], b.x()}, b.settings)};
        },
    .row_wise = treats_rows_apart<0>};

template <bool along_axis>
constinit const OpDef Take<along_axis>::backward{
    .name = along_axis ? "take_along_axis_gradient" : "take_gradient",
    .min_inputs = 3,
    .flags = is_internal,
    .first_shape_only = 2,
    .infer =
        [](Inference& in) {
          in.outputs[0].shape = in.shape(2);
          require(compatible(in.shape(0), taken_shape<along_axis>(in, 2)),
                  "shape {} is not that of the entries", in.shape(0));
        },
    .kernel = scatter,
    .gradient =
        [](const Backward& b) {
          return Tensors{apply(forward, {b.dy(), b.inputs[1]}, b.settings)};
        },
    .row_wise =
        [](const Node& node) { return has_rows(node.inputs[0]) && treats_rows_apart<2>(node); }};

template <bool along_axis>
constinit const OpDef Take<along_axis>::listed_backward{
    .name = along_axis ? "take_along_axis_gradient_rows" : "take_gradient_rows",
    .min_inputs = 3,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .first_shape_only = 2,
    .infer = [](Inference& in) { in.outputs[0].shape = in.shape(2); },
    .kernel = list,
    .row_wise = never_row_wise};

void infer_reverse_sequence(Inference& in) {
  need_integers(in, 1);
  const Dims& shape = in.outputs[0].shape = in.shape_of_rank_at_least(0, 2);
  require(compatible(in.shape(1), {shape[0]}),
          "needs one length for each row of shape {}, got shape {}", shape, in.shape(1));
}

void reverse_sequence_kernel(Kernel& k) {
  const auto [rows, steps, inner] = split_at(k.in(0).shape, 1);
  const Index bytes = inner * bytes_of(k.in(0).dtype);
  const Index* lengths = widened<Index>(k, k.in(1));
  for (Index row = 0; row < rows; ++row) {
    require(lengths[row] >= 0 && lengths[row] <= steps, "the length {} is outside [0, {}]",
            lengths[row], steps);
    for (Index t = 0; t < steps; ++t) {
      const Index source = t < lengths[row] ? lengths[row] - 1 - t : t;
      copy_bytes(as_bytes(k.out(0).data) + (row * steps + t) * bytes,
                 as_bytes(k.in(0).data) + (row * steps + source) * bytes, bytes);
    }
  }
}

constinit const OpDef reverse_sequence_op{
    .name = "reverse_sequence",
    .min_inputs = 2,
    .infer = infer_reverse_sequence,
    .kernel = reverse_sequence_kernel,
    .gradient =
        [](const Backward& b) { return Tensors{ops::reverse_sequence(b.dy(), b.inputs[1])}; },
    .row_wise = [](const Node& node) { return has_rows(node.inputs[1]); }};

}  // namespace

Tensor look_up(const Tensor& table, const Tensor& ids) {
  return apply(Take<false>::forward, {table, ids}, TakeSpec{0, false});
}

bool is_gradient_of_entries(const Node& node) {
  return node.is(Take<false>::backward) || node.is(Take<true>::backward);
}

bool is_gradient_of_rows(const Node& node) {
  return node.is(Take<false>::backward) && node_of(node.inputs[2]).is(variable_op) &&
         dims_of(node.inputs[2]).axis(node.attributes.as<TakeSpec>().axis) == 0;
}

Tensor as_row_list(const Node& node, Tensors inputs) {
  return apply(
      node.is(Take<true>::backward) ? Take<true>::listed_backward : Take<false>::listed_backward,
      std::move(inputs), node.attributes);
}

OpList gather_ops() {
  return {&Take<false>::forward, &Take<false>::backward, &Take<true>::forward,
          &Take<true>::backward, &reverse_sequence_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::take(const Tensor& x, const Tensor& indices, int axis) {
  return apply(Take<false>::forward, {x, indices}, TakeSpec{axis});
}

Tensor ops::take(const Tensor& x, std::int64_t index, int axis) {
  const Dims& shape = dims_of(x);
  const Index length = shape.ranked() ? shape[shape.axis(axis)] : unknown_size;
  require(length < 0 || (index >= -length && index < length),
          "index {} is outside axis {} of shape {}", index, axis, shape);
  return take(x, make_constant(index), axis);
}

Tensor ops::take_along_axis(const Tensor& x, const Tensor& indices, int axis) {
  const auto spread = [axis](const Tensor& small, const Tensor& other) {
    const Dims &own = dims_of(small), &others = dims_of(other);
    if (own.rank() <= 0 || own.rank() != others.rank()) return small;
    const auto grows = [&](int i) { return i != own.axis(axis) && own[i] == 1 && others[i] != 1; };
    if (std::ranges::none_of(std::views::iota(0, own.rank()), grows)) return small;
    Extents shape;
    for (int i = 0; i < own.rank(); ++i) shape.emplace_back(dim(grows(i) ? other : small, i));
    return broadcast_to(small, shape);
  };
  return apply(Take<true>::forward, {spread(x, indices), spread(indices, x)}, TakeSpec{axis});
}

Tensor ops::one_hot(const Tensor& indices, std::int64_t num_classes, DType dtype) {
  require(is_integer(indices.dtype()), "one_hot: indices must be integers, got {}",
          indices.dtype());
  return cast(expand_dims(indices, -1) == arange(num_classes), dtype);
}

Tensor ops::reverse_sequence(const Tensor& x, const Tensor& lengths) {
  return apply(reverse_sequence_op,
               {x, dims_of(lengths).rank() == 2 ? squeeze(lengths, 1) : lengths});
}

}  // namespace switchyard
