#pragma once
// One element-wise function over float32 memory. An output may be one of the inputs.

#include <array>

#include "core/dims.hpp"
#include "kernels/math.hpp"

namespace switchyard::detail {

// The most floats that a vector holds on any target.
inline constexpr Index widest_vector = 16;

// An operand: one value for each element, or widest_vector copies of a value for all.
struct Stream {
  const float* data;
  bool is_repeated;
};

// `count` is a multiple of widest_vector. Operands that `math` lacks are not read.
void map_streams(Math math, const Stream& a, const Stream& b, const Stream& c, float* y,
                 Index count);

// For any count.
void map_binary(Math math, const float* a, const float* b, float* y, Index count);
inline void map_unary(Math math, const float* x, float* y, Index count) {
  map_binary(math, x, x, y, count);
}

}  // namespace switchyard::detail
