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

}  // namespace switchyard::detail
