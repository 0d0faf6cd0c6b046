#pragma once
// Reductions for any dtype, which read their input where it is and need no other memory.

#include "core/elements.hpp"

namespace switchyard::detail {

enum class Fold : std::uint8_t { sum, product, maximum, minimum };

struct AxisFold {
  Fold fold;
  Dims shape;
  unsigned axes;  // A bit for each axis that is folded away.
  const void* x;
  DType x_dtype;
  void* y;
  DType y_dtype;
};

// Sums and products are made in double or int64. Integers wrap, but a count that does not fit
// int32 throws.
void general_reduce(const AxisFold& reduction);

}  // namespace switchyard::detail
