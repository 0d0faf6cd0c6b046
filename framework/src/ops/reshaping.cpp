// Ops that keep the values and change the shape or the order of the axes.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "kernels/strided.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// A shape as the product of its known sizes, and the count of the others.
struct Factors {
  explicit Factors(Dims shape) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] >= 0) continue;
      ++(is_rows(shape[axis]) ? rows : unknown);
      shape[axis] = 1;
    }
    known = shape.size();
  }
  Index known = 1;
  int rows = 0;
  int unknown = 0;
};

Index free_size(const Dims& source, const Dims& target, int free_axis) {
  if (!source.ranked()) return unknown_size;
  const Factors from(source);
  const Factors to(target);
  const bool is_fixed = from.unknown == 0 && to.unknown == 0;
  if (is_fixed && from.rows == to.rows) {
    const bool same_rows = from.rows == 0 || (from.rows == 1 && source[0] == target[0]);
    if (!same_rows) return unknown_size;
    if (from.known == 0) return 0;
    require(to.known > 0 && from.known % to.known == 0,
            "shape {} cannot be cut into parts of {} values", source, to.known);
    return from.known / to.known;
  }
  if (from.rows != 1 || to.rows != 0 || free_axis != 0 || !is_rows(source[0])) return unknown_size;
  return is_fixed && from.known == to.known ? source[0] : merged(source[0]);
}

void infer_reshape(Inference& in) {
  const Dims& source = in.inputs[0]->shape;
  int free_axis = -1;
  Dims target = read_extents(in, in.attributes<ExtentList>(), 1, &free_axis);
  if (free_axis >= 0) target[free_axis] = free_size(source, target, free_axis);
  require(!source.known() || !target.known() || source.size() == target.size(),
          "shape {} does not fit shape {}", source, target);
  in.outputs[0].shape = target;
}

Tensors reshape_gradient(const Backward& b) { return {reshape_like(b.dy(), b.x())}; }

// Merged rows must be cut so that none holds values of two rows.
bool reshapes_rows_apart(const Node& node) {
  const Dims& source = dims_of(node.inputs[0]);
  const Dims& target = node.types[0].shape;
  if (!has_rows(node.inputs[0])) return false;
  if (!is_merged(target[0]) || node.attributes.as<ExtentList>().sizes[0] != ExtentList::free)
    return true;
  const Factors from(source);
  const Factors to(target);
  return to.unknown == 0
             ? to.known > 0 && from.known % to.known == 0
             : std::ranges::equal(
                   target.without(0),
                   source.slice(std::max(source.rank() - target.rank() + 1, 1), source.rank()));
}

constinit const OpDef reshape_op{.name = "reshape",
                                 .max_inputs = any_count,
                                 .flags = is_view,
                                 .first_extent = 1,
                                 .saved = &saved_as<ExtentList>,
                                 .infer = infer_reshape,
                                 .gradient = reshape_gradient,
                                 .row_wise = reshapes_rows_apart};

constinit const OpDef reshape_like_op{
    .name = "reshape_like",
    .min_inputs = 2,
    .flags = is_view | is_internal | is_exported,
    .first_shape_only = 1,
    .infer =
        [](Inference& in) {
          const Dims& source = in.inputs[0]->shape;
          require(!source.known() || !in.shape(1).known() || source.size() == in.shape(1).size(),
                  "shape {} does not fit shape {}", source, in.shape(1));
          in.outputs[0].shape = in.shape(1);
        },
    .gradient = reshape_gradient,
    .row_wise = [](const Node& node) { return has_rows(node.inputs[0]); }};

constinit const OpDef expand_dims_op{
    .name = "expand_dims",
    .flags = is_view,
    .saved = &saved_as<AlongAxis>,
    .infer =
        [](Inference& in) {
          const int axis = in.shape(0).followed_by({1}).axis(in.attributes<AlongAxis>().axis);
          in.outputs[0].shape = in.shape(0).with_inserted(axis, 1);
        },
    .gradient = reshape_gradient,
    .row_wise = always_row_wise};

constinit const OpDef squeeze_op{
    .name = "squeeze",
    .flags = is_view,
    .saved = &saved_as<AlongAxis>,
    .infer =
        [](Inference& in) {
          const int axis = in.shape(0).axis(in.attributes<AlongAxis>().axis);
          require(compatible(in.shape(0)[axis], 1), "axis {} of shape {} is not of size 1", axis,
                  in.shape(0));
          in.outputs[0].shape = in.shape(0).without(axis);
        },
    .gradient = reshape_gradient,
    .row_wise = always_row_wise};

// `sizes`, one for each axis of the input, in the output's order.
Dims permuted(const Dims& sizes, const std::vector<Index>& axes) {
  require(axes.empty() || std::ssize(axes) == sizes.rank(), "{} axes were listed for shape {}",
          axes.size(), sizes);
  Dims result;
  unsigned seen = 0;
  for (int i = 0; i < sizes.rank(); ++i) {
    const int axis = axes.empty() ? sizes.rank() - 1 - i : sizes.axis(axes[i]);
    require((seen >> axis & 1U) == 0, "axis {} is listed twice", axis);
    seen |= 1U << axis;
    result.push_back(sizes[axis]);
  }
  return result;
}

void transpose_kernel(Kernel& k) {
  const Value& y = k.out(0);
  const Dims strides = permuted(k.in(0).shape.strides(), k.attributes<TransposeSpec>().axes);
  copy_strided({y.shape, k.in(0).data, strides, y.data, y.shape.strides(), bytes_of(y.dtype)},
               k.tuned());
}

Tensors transpose_gradient(const Backward& b) {
  const std::vector<Index>& axes = b.attributes<TransposeSpec>().axes;
  const int rank = static_cast<int>(axes.size());
  std::vector<int> inverse(rank);
  for (int i = 0; i < rank; ++i) inverse[(axes[i] + rank) % rank] = i;
  return {ops::transpose(b.dy(), inverse)};
}

constinit const OpDef transpose_op{.name = "transpose",
                                   .saved = &saved_as<TransposeSpec>,
                                   .infer =
                                       [](Inference& in) {
                                         in.outputs[0].shape = permuted(
                                             in.shape(0), in.attributes<TransposeSpec>().axes);
                                       },
                                   .kernel = transpose_kernel,
                                   .gradient = transpose_gradient,
                                   .row_wise = always_row_wise};

}  // namespace

Tensor reshape_like(const Tensor& x, const Tensor& like) {
  return apply(reshape_like_op, {x, like});
}

Tensor untransposed_matrix(const Tensor& x) {
  const Node& node = node_of(x);
  if (!node.is(transpose_op) || dims_of(node.inputs[0]).rank() != 2) return {};
  const bool swaps = permuted({0, 1}, node.attributes.as<TransposeSpec>().axes) == Dims{1, 0};
  return swaps ? node.inputs[0] : Tensor();
}

OpList reshaping_ops() {
  return {&reshape_op, &reshape_like_op, &expand_dims_op, &squeeze_op, &transpose_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::reshape(const Tensor& x, const Extents& shape) {
  Tensors inputs{x};
  const ExtentList extents = write_extents(shape, inputs);
  return apply(reshape_op, std::move(inputs), extents);
}

Tensor ops::expand_dims(const Tensor& x, int axis) {
  return apply(expand_dims_op, {x}, AlongAxis{axis});
}

Tensor ops::squeeze(const Tensor& x, int axis) { return apply(squeeze_op, {x}, AlongAxis{axis}); }

Tensor ops::transpose(const Tensor& x, const std::vector<int>& axes) {
  return apply(transpose_op, {x}, TransposeSpec{{axes.begin(), axes.end()}});
}

}  // namespace switchyard
