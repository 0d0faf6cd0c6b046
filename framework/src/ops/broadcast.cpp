// Broadcasting, its reverse, and the constants that are made with it.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/strided.hpp"
#include "ops/internal.hpp"
#include "ops/reduce.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

void check_broadcast(const Dims& source, const Dims& target) {
  if (!source.ranked()) return;
  const int offset = target.rank() - source.rank();
  bool fits = offset >= 0;
  for (int axis = 0; fits && axis < source.rank(); ++axis) {
    fits = source[axis] == 1 || compatible(source[axis], target[offset + axis]);
  }
  require(fits, "shape {} does not broadcast to {}", source, target);
}

void broadcast_kernel(Kernel& k) {
  const Value& y = k.out(0);
  copy_strided({y.shape, k.in(0).data, broadcast_strides(k.in(0).shape, y.shape), y.data,
                y.shape.strides(), bytes_of(y.dtype)},
               k.tuned());
}

// A source that has rows must have them where the output does.
bool broadcasts_rows_apart(const Node& node) {
  const Dims& source = dims_of(node.inputs[0]);
  if (source.rank() < node.types[0].shape.rank()) return !has_rows(node.inputs[0]);
  return source[0] == 1 || has_rows(node.inputs[0]);
}

Tensors broadcast_gradient(const Backward& b) { return {sum_like(b.dy(), b.x())}; }

constinit const OpDef broadcast_to_op{
    .name = "broadcast_to",
    .max_inputs = any_count,
    .first_extent = 1,
    .saved = &saved_as<ExtentList>,
    .infer =
        [](Inference& in) {
          in.outputs[0].shape = read_extents(in, in.attributes<ExtentList>(), 1);
          check_broadcast(in.inputs[0]->shape, in.outputs[0].shape);
        },
    .kernel = broadcast_kernel,
    .gradient = broadcast_gradient,
    .row_wise = broadcasts_rows_apart};

constinit const OpDef repeat_rows_op{
    .name = "repeat_rows",
    .min_inputs = 2,
    .first_shape_only = 1,
    .infer =
        [](Inference& in) {
          in.outputs[0].shape = in.shape(0).with_inserted(0, in.shape_of_rank_at_least(1, 1)[0]);
        },
    .kernel = broadcast_kernel,
    .gradient = [](const Backward& b) { return Tensors{ops::sum(b.dy(), 0)}; },
    .row_wise = always_row_wise};

void sum_like_kernel(Kernel& k) {
  const Value& x = k.in(0);
  const Dims& target = k.in(1).shape;
  if (!x.present || !k.in(1).present) return;
  if (x.shape == target) return k.alias(0, 0);
  check_broadcast(target, x.shape);
  const int offset = x.shape.rank() - target.rank();
  unsigned axes = 0;
  for (int axis = 0; axis < x.shape.rank(); ++axis) {
    if (axis < offset || target[axis - offset] == 1) axes |= 1U << axis;
  }
  k.allocate(0, target);
  reduce(k, Fold::sum, x, axes, k.out(0));
}

constinit const OpDef sum_like_op{
    .name = "sum_like",
    .min_inputs = 2,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .first_shape_only = 1,
    .infer = [](Inference& in) { in.outputs[0].shape = in.shape(1); },
    .kernel = sum_like_kernel,
    .gradient = [](const Backward& b) { return Tensors{broadcast_like(b.dy(), b.x())}; },
    .row_wise =
        [](const Node& node) { return has_rows(node.inputs[0]) && row_wise_if_broadcast(node); }};

// Whether two tensors are sure to have the same shape in every run.
bool same_run_time_shape(const Tensor& a, const Tensor& b) {
  const Dims& shape = dims_of(a);
  return shape.ranked() && shape == dims_of(b) &&
         std::ranges::all_of(shape, [](Index size) { return size >= 0 || counts_rows(size); });
}

}  // namespace

constinit const OpDef broadcast_like_op{.name = "broadcast_like",
                                        .min_inputs = 2,
                                        .first_shape_only = 1,
                                        .infer =
                                            [](Inference& in) {
                                              in.outputs[0].shape = in.shape(1);
                                              check_broadcast(in.inputs[0]->shape, in.shape(1));
                                            },
                                        .kernel = broadcast_kernel,
                                        .gradient = broadcast_gradient,
                                        .row_wise = broadcasts_rows_apart};

Tensor broadcast_like(const Tensor& x, const Tensor& like) {
  return same_run_time_shape(x, like) ? x : apply(broadcast_like_op, {x, like});
}

Tensor sum_like(const Tensor& x, const Tensor& like) {
  return same_run_time_shape(x, like) ? x : apply(sum_like_op, {x, like});
}

Tensor repeat_rows(const Tensor& x, const Tensor& like) { return apply(repeat_rows_op, {x, like}); }

OpList broadcast_ops() {
  return {&broadcast_to_op, &broadcast_like_op, &repeat_rows_op, &sum_like_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::broadcast_to(const Tensor& x, const Extents& shape) {
  Tensors inputs{x};
  const ExtentList extents = write_extents(shape, inputs);
  return apply(broadcast_to_op, std::move(inputs), extents);
}

Tensor ops::constant(const Array& value) { return make_constant(value.copy()); }
Tensor ops::full(const Extents& shape, double value, DType dtype) {
  return broadcast_to(scalar(value, dtype), shape);
}
Tensor ops::zeros(const Extents& shape, DType dtype) { return full(shape, 0, dtype); }
Tensor ops::ones(const Extents& shape, DType dtype) { return full(shape, 1, dtype); }
Tensor ops::zeros_like(const Tensor& x) {
  return apply(broadcast_like_op, {scalar(0, x.dtype()), x});
}
Tensor ops::ones_like(const Tensor& x) {
  return apply(broadcast_like_op, {scalar(1, x.dtype()), x});
}

}  // namespace switchyard
