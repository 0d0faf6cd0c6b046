#include "branching/tokens.hpp"

#include "ops/internal.hpp"

namespace switchyard::detail {

ops::Extents leading_sizes(const Tensor& x, int axes) {
  ops::Extents sizes;
  for (int axis = 0; axis < axes; ++axis) sizes.emplace_back(dim(x, axis));
  return sizes;
}

Tensor mask_over(const Tensor& x, int axes) {
  Tensor mask = mask_of(x);
  if (!mask.defined() || mask.rank() >= axes) return mask;
  while (mask.rank() < axes) mask = ops::expand_dims(mask, -1);
  return ops::broadcast_to(mask, leading_sizes(x, axes));
}

Tensor to_rows(const Tensor& x, int axes) {
  if (axes == 1) return x;
  ops::Extents shape{-1};
  for (int axis = axes; axis < x.rank(); ++axis) shape.emplace_back(dim(x, axis));
  return ops::reshape(x, shape);
}

Tensor from_rows(const Tensor& x, ops::Extents sizes) {
  for (int axis = 1; axis < x.rank(); ++axis) sizes.emplace_back(dim(x, axis));
  return ops::reshape(x, sizes);
}

Tensor to_tokens(const Tensor& x, int axes) {
  const Tensor mask = mask_over(x, axes);
  return with_mask(to_rows(x, axes), mask.defined() ? to_rows(mask, axes) : mask);
}

Tensor from_tokens(const Tensor& x, const ops::Extents& sizes) {
  const Tensor mask = mask_of(x);
  return with_mask(from_rows(x, sizes), mask.defined() ? from_rows(mask, sizes) : mask);
}

}  // namespace switchyard::detail
