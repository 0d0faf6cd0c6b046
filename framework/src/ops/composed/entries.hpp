#pragma once
// For ops that are made of others, and move entries along an axis whose size may be free.

#include <switchyard/ops.hpp>

#include "core/access.hpp"
#include "graph/leaves.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {

// As an int32 scalar, which is known if the extent is.
inline Tensor tensor_of(const ops::Extent& extent) {
  const auto& [fixed, tensor] = parts_of(extent);
  if (tensor.defined()) return cast_to(tensor, int32);
  require(std::in_range<int>(fixed), "{} does not fit int32", fixed);
  return make_constant(static_cast<int>(fixed));
}

// `values`, whose last axis stands for `axis` of a tensor of this rank, ready to broadcast to it.
inline Tensor ending_at_axis(Tensor values, int axis, int rank) {
  for (int i = axis + 1; i < rank; ++i) values = ops::expand_dims(values, -1);
  return values;
}

// `count` entries of `axis`, from `start` on.
inline Tensor take_run(const Tensor& x, int axis, const Tensor& start, const Tensor& count) {
  return ops::take(x, ops::arange(count) + start, axis);
}

}  // namespace switchyard::detail
