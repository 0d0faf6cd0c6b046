#pragma once

#include <limits>

#include "kernels/maps.hpp"

namespace switchyard::detail {

// Cheap work on both sides of a function f, which then needs no sweep of its own:
//     (clamp(f(x inner_scale + inner_shift), low, high) outer_scale + outer_shift) factor
// Adding -0 keeps the sign of a zero.
struct Surround {
  float inner_scale = 1, inner_shift = -0.F;
  float low = -std::numeric_limits<float>::infinity(), high = -low;
  float outer_scale = 1, outer_shift = -0.F;
  bool has_factor = false;
};
// Those that activations and their gradients are made of.
constexpr bool can_be_surrounded(Math math) {
  return math == Math::copy || math == Math::square || math == Math::exp || math == Math::expm1 ||
         math == Math::tanh || math == Math::sigmoid || math == Math::erf;
}
// `count` is as for map_streams.
void map_surrounded(Math math, const Surround& surround, const Stream& x, const Stream& factor,
                    float* y, Index count);

}  // namespace switchyard::detail
