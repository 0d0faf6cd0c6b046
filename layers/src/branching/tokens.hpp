#pragma once
// A switch routes rows, so tokens become rows on their way in, and tokens again on their way out.

#include <switchyard/ops/arrays.hpp>

namespace switchyard::detail {

// The sizes of the first `axes` axes.
ops::Extents leading_sizes(const Tensor& x, int axes);
// The mask of `x`, spread so that it has at least those axes. Undefined if there is none.
Tensor mask_over(const Tensor& x, int axes);

// Each entry along the first `axes` axes becomes a row.
Tensor to_rows(const Tensor& x, int axes);
// The reverse: the rows of `x` along axes of these sizes.
Tensor from_rows(const Tensor& x, ops::Extents sizes);
// The same two, for a tensor together with its mask.
Tensor to_tokens(const Tensor& x, int axes);
Tensor from_tokens(const Tensor& x, const ops::Extents& sizes);

}  // namespace switchyard::detail
