// Sizes as tensors, and tensors as sizes.
#include <limits>
#include <numeric>
#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

int as_int32(Index size) {
  require(size <= std::numeric_limits<int>::max(), "the size {} does not fit int32", size);
  return static_cast<int>(size);
}

void infer_dim(Inference& in) {
  const Dims& shape = in.inputs[0]->shape;
  const Index size =
      shape.ranked() ? shape[shape.axis(in.attributes<AlongAxis>().axis)] : unknown_size;
  in.outputs[0] = {int32, {}, size < 0 ? size : as_int32(size)};
}

void dim_kernel(Kernel& k) {
  const Dims& shape = k.in(0).shape;
  *k.out(0).as<int>() = as_int32(shape[shape.axis(k.attributes<AlongAxis>().axis)]);
}

constinit const OpDef shape_op{
    .name = "shape",
    .first_shape_only = 0,
    .infer =
        [](Inference& in) {
          const Dims& shape = in.inputs[0]->shape;
          in.outputs[0] = {int32, {shape.ranked() ? shape.rank() : unknown_size}};
        },
    .kernel =
        [](Kernel& k) { std::ranges::transform(k.in(0).shape, k.out(0).as<int>(), as_int32); },
    .gradient = no_gradient,
    .row_wise = never_row_wise};

constinit const OpDef size_op{
    .name = "size",
    .first_shape_only = 0,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {int32, {}};
        },
    .kernel = [](Kernel& k) { *k.out(0).as<int>() = as_int32(k.in(0).size); },
    .gradient = no_gradient,
    .row_wise = never_row_wise};

// As dim(x, 0), but never known while building, and always a count of rows.
constinit const OpDef row_count_op{
    .name = "row_count",
    .flags = is_unfoldable,
    .first_shape_only = 0,
    .infer =
        [](Inference& in) {
          const Index size = in.shape_of_rank_at_least(0, 1)[0];
          in.outputs[0] = {int32, {}, is_rows(size) ? size : batch_rows};
        },
    .kernel = [](Kernel& k) { *k.out(0).as<int>() = as_int32(k.in(0).shape[0]); },
    .gradient = no_gradient,
    .row_wise = never_row_wise};

constinit const OpDef arange_op{
    .name = "arange",
    .min_inputs = 0,
    .max_inputs = 1,
    .first_extent = 0,
    .saved = &saved_as<ExtentList>,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {int32, read_extents(in, in.attributes<ExtentList>(), 0)};
          require(in.outputs[0].shape.rank() == 1, "needs one count");
          as_int32(std::max<Index>(in.outputs[0].shape[0], 0));
        },
    .kernel =
        [](Kernel& k) { std::iota(k.out(0).as<int>(), k.out(0).as<int>() + k.out(0).size, 0); },
    .gradient = no_gradient,
    .row_wise = never_row_wise};

}  // namespace

constinit const OpDef dim_op{.name = "dim",
                             .first_shape_only = 0,
                             .saved = &saved_as<AlongAxis>,
                             .infer = infer_dim,
                             .kernel = dim_kernel,
                             .gradient = no_gradient,
                             .row_wise = row_wise_off_axis};

Tensor dim(const Tensor& x, int axis) { return apply(dim_op, {x}, AlongAxis{axis}); }

ops::Extents extents_of(const Tensor& x) {
  ops::Extents extents;
  for (int axis = 0; axis < x.rank(); ++axis) extents.emplace_back(dim(x, axis));
  return extents;
}

ExtentList write_extents(const ops::Extents& shape, Tensors& inputs) {
  ExtentList list;
  for (const ops::Extent& extent : shape) {
    const auto& [fixed, tensor] = parts_of(extent);
    if (tensor.defined()) {
      require(is_integer(tensor.dtype()), "a size must be an integer, got {}", tensor.dtype());
      inputs.push_back(cast_to(tensor, int32));
    }
    require(fixed >= -1, "a size cannot be {}", fixed);
    list.sizes.push_back(tensor.defined() ? ExtentList::from_input : fixed);
  }
  return list;
}

Dims read_extents(const Inference& in, const ExtentList& list, int first_input, int* free_axis) {
  Dims shape;
  for (const Index size : list.sizes) {
    if (size == ExtentList::from_input) {
      shape.push_back(in.extent(first_input++));
    } else if (size == ExtentList::free && free_axis != nullptr) {
      require(*free_axis < 0, "only one size can be -1");
      *free_axis = shape.rank();
      shape.push_back(1);
    } else {
      require(size >= 0, "a size cannot be {}", size);
      shape.push_back(size);
    }
  }
  return shape;
}

OpList size_ops() { return {&dim_op, &shape_op, &size_op, &row_count_op, &arange_op}; }

}  // namespace detail

using namespace detail;

ops::Extents::Extents(const Tensor& sizes) {
  require(dims_of(sizes).rank() == 1 && dims_of(sizes).known(),
          "sizes must be a vector of known length, got shape {}", dims_of(sizes));
  for (Index axis = 0; axis < Index{sizes.shape()[0]}; ++axis) emplace_back(sizes[axis]);
}

Tensor ops::shape(const Tensor& x) { return apply(shape_op, {x}); }

Tensor ops::size(const Tensor& x) { return apply(size_op, {x}); }

Tensor ops::as_rows(const Tensor& x) {
  require(dims_of(x).rank() > 0, "as_rows: shape {} has no first axis", dims_of(x));
  Extents shape = extents_of(x);
  shape[0] = apply(row_count_op, {x});
  const Tensor mask = mask_of(x);
  return with_mask(reshape(x, shape), mask.defined() ? as_rows(mask) : mask);
}

Tensor ops::arange(const Extent& count) {
  Tensors inputs;
  const ExtentList extents = write_extents({count}, inputs);
  return apply(arange_op, std::move(inputs), extents);
}

Tensor Tensor::operator[](std::int64_t index) const {
  const Node& node = node_of(*this);
  if (!node.is(shape_op)) return ops::take(*this, index, 0);
  // One size may be known, or be the batch axis, when the whole shape is not. It is measured where
  // the shape was, since a per-row branch would count only its own rows.
  const TraceScope scope(node);
  return apply(dim_op, node.copy_of_inputs(), AlongAxis{index});
}

}  // namespace switchyard
