#pragma once

#include "core/elements.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

// sum = a + b, for float32 or float64. `sum` may be either input.
inline void add_arrays(DType dtype, const void* a, const void* b, void* sum, Index count) {
  if (dtype == float32) {
    return map_binary(Math::add, static_cast<const float*>(a), static_cast<const float*>(b),
                      static_cast<float*>(sum), count);
  }
  for (Index i = 0; i < count; ++i) {
    static_cast<double*>(sum)[i] =
        static_cast<const double*>(a)[i] + static_cast<const double*>(b)[i];
  }
}

// A float32 total rounds its later terms ever worse, and ignores them after 2^24. So long sums are
// made in blocks, and each block is then added to a total in double.
template <class T>
void add_to_totals(double* totals, const T* terms, Index count) {
  for (Index i = 0; i < count; ++i) totals[i] += terms[i];
}

}  // namespace switchyard::detail
