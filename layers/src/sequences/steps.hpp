#pragma once

#include <switchyard/ops.hpp>

#include "ops/composed/axes.hpp"
#include "ops/internal.hpp"

namespace switchyard::detail {

// The reverse, with the rows and steps of `sequence`.
inline Tensor rows_as_steps(const Tensor& rows, const Tensor& sequence) {
  ops::Extents shape = extents_of(rows);
  require(!shape.empty(), "its layer returns no rows");
  shape[0] = dim(sequence, 1);
  shape.insert(shape.begin(), dim(sequence, 0));
  return ops::reshape(rows, shape);
}

}  // namespace switchyard::detail
