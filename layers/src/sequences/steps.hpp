#pragma once

#include <switchyard/ops.hpp>

#include "ops/internal.hpp"

namespace switchyard::detail {

// From (rows, steps, ...) to (rows * steps, ...).
inline Tensor steps_as_rows(const Tensor& x) {
  ops::Extents shape = extents_of(x);
  shape.erase(shape.begin());
  shape[0] = -1;
  return ops::reshape(x, shape);
}

// The reverse, with the rows and steps of `sequence`.
inline Tensor rows_as_steps(const Tensor& rows, const Tensor& sequence) {
  ops::Extents shape = extents_of(rows);
  require(!shape.empty(), "its layer returns no rows");
  shape[0] = dim(sequence, 1);
  shape.insert(shape.begin(), dim(sequence, 0));
  return ops::reshape(rows, shape);
}

}  // namespace switchyard::detail
