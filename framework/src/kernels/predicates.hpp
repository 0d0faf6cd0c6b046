#pragma once
// Comparisons and logic in the operands' own dtype, as loops that the compiler vectorises.

#include "kernels/strided.hpp"

namespace switchyard::detail {

// y = Test()(a, b), with the operands strided as `loop` says and `y` in row-major order.
template <class Test, class T>
void map_predicate(const StridedLoop<2>& loop, const T* a, const T* b, std::uint8_t* y) {
  const Index columns = loop.columns();
  for (Index plane = 0; plane < loop.planes(); ++plane) {
    const auto offsets = loop.plane_offsets(plane);
    for (Index row = 0; row < loop.rows(); ++row, y += columns) {
      const T* left = a + offsets[0] + row * loop.row_stride(0);
      const T* right = b + offsets[1] + row * loop.row_stride(1);
      // Along a row, an operand either repeats or is contiguous.
      if (loop.column_stride(0) == 0) {
        std::transform(right, right + columns, y, [u = *left](T v) { return Test()(u, v); });
      } else if (loop.column_stride(1) == 0) {
        std::transform(left, left + columns, y, [v = *right](T u) { return Test()(u, v); });
      } else {
        std::transform(left, left + columns, right, y, Test());
      }
    }
  }
}

}  // namespace switchyard::detail
