#pragma once

#include "core/elements.hpp"

namespace switchyard::detail {

// The largest |x| of float32 or float64 values: NaN if any is NaN, and 0 if there are none.
double largest_magnitude(const void* values, DType dtype, Index count);

}  // namespace switchyard::detail
