// Sizes as tensors, and tensors as sizes.
#include <limits>
#include <numeric>
#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"
#include "runtime/kernel.hpp"

namespace switchyard {
namespace detail {
namespace {

// In a list of extents: this one is the next input.
constexpr Index from_input = -2;

int as_int32(Index size) {
  require(size <= std::numeric_limits<int>::max(), "the size {} does not fit int32", size);
  return static_cast<int>(size);
}

const OpDef dim_op{
    .name = "dim",
    .first_shape_only = 0,
    .infer =
        [](Inference& in) {
          const Dims& shape = in.inputs[0]->shape;
          const Index axis = in.attributes.integer(0);
          in.outputs[0] = {
              int32, {}, shape.ranked() ? as_int32(shape[shape.axis(axis)]) : unknown_size};
        },
    .kernel =
        [](Kernel& k) {
          *k.out(0).as<int>() = as_int32(k.in(0).shape[k.in(0).shape.axis(k.attributes().ints[0])]);
        },
    .gradient = no_gradient};

const OpDef shape_op{
    .name = "shape",
    .first_shape_only = 0,
    .infer =
        [](Inference& in) {
          const Dims& shape = in.inputs[0]->shape;
          in.outputs[0] = {int32, {shape.ranked() ? shape.rank() : unknown_size}};
        },
    .kernel =
        [](Kernel& k) { std::ranges::transform(k.in(0).shape, k.out(0).as<int>(), as_int32); },
    .gradient = no_gradient};

const OpDef size_op{.name = "size",
                    .first_shape_only = 0,
                    .infer =
                        [](Inference& in) {
                          in.outputs[0] = {int32, {}};
                        },
                    .kernel = [](Kernel& k) { *k.out(0).as<int>() = as_int32(k.in(0).size); },
                    .gradient = no_gradient};

const OpDef arange_op{
    .name = "arange",
    .min_inputs = 0,
    .max_inputs = 1,
    .flags = reads_extents,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {int32, read_extents(in, 0, 0)};
          require(in.outputs[0].shape.rank() == 1, "needs one count");
          as_int32(in.outputs[0].shape[0]);
        },
    .kernel =
        [](Kernel& k) { std::iota(k.out(0).as<int>(), k.out(0).as<int>() + k.out(0).size, 0); },
    .gradient = no_gradient};

}  // namespace

Tensor dim(const Tensor& x, int axis) { return apply(dim_op, {x}, {.ints = {axis}}); }

ops::Extents extents_of(const Tensor& x) {
  ops::Extents extents;
  for (int axis = 0; axis < x.rank(); ++axis) extents.emplace_back(dim(x, axis));
  return extents;
}

void write_extents(const ops::Extents& shape, Tensors& inputs, std::vector<Index>& ints) {
  for (const ops::Extent& extent : shape) {
    const auto& [fixed, tensor] = parts_of(extent);
    if (tensor.defined()) {
      require(is_integer(tensor.dtype()), "a size must be an integer, got {}", tensor.dtype());
      inputs.push_back(cast_to(tensor, int32));
    }
    require(fixed >= -1, "a size cannot be {}", fixed);
    ints.push_back(tensor.defined() ? from_input : fixed);
  }
}

Dims read_extents(const Inference& in, std::size_t first_int, int first_input, int* free_axis) {
  Dims shape;
  for (std::size_t i = first_int; i < in.attributes.ints.size(); ++i) {
    const Index size = in.attributes.ints[i];
    if (size == from_input) {
      shape.push_back(in.extent(first_input++));
    } else if (size == -1 && free_axis != nullptr) {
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

OpList size_ops() { return {&dim_op, &shape_op, &size_op, &arange_op}; }

}  // namespace detail

using namespace detail;

ops::Extents::Extents(const Tensor& sizes) {
  require(dims_of(sizes).rank() == 1 && dims_of(sizes).known(),
          "sizes must be a vector of known length, got shape {}", dims_of(sizes));
  for (Index axis = 0; axis < Index{sizes.shape()[0]}; ++axis) emplace_back(sizes[axis]);
}

Tensor ops::shape(const Tensor& x) { return apply(shape_op, {x}); }

Tensor ops::size(const Tensor& x) { return apply(size_op, {x}); }

Tensor ops::arange(const Extent& count) {
  Tensors inputs;
  Attributes attributes;
  write_extents({count}, inputs, attributes.ints);
  return apply(arange_op, std::move(inputs), std::move(attributes));
}

Tensor Tensor::operator[](std::int64_t index) const {
  // One size may be known, or be the batch axis, when the whole shape is not.
  const Node& node = node_of(*this);
  return node.is(shape_op) ? apply(dim_op, node.inputs, {.ints = {index}})
                           : ops::take(*this, index, 0);
}

}  // namespace switchyard
