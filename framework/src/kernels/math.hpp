#pragma once

#include <cmath>
#include <cstdint>

namespace switchyard::detail {

// The element-wise functions that have float32 vector code. Truth is 1 or 0.
enum class Math : std::uint8_t {
  none,
  // Of one operand.
  copy,
  negative,
  abs,
  sign,
  square,
  sqrt,
  rsqrt,
  reciprocal,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tan,
  arctan,
  sinh,
  cosh,
  tanh,
  sigmoid,
  erf,
  relu,
  softplus,
  floor,
  ceil,
  round,
  isnan,
  isfinite,
  logical_not,
  // Of two.
  add,
  subtract,
  multiply,
  divide,
  floor_divide,
  mod,
  power,
  maximum,
  minimum,
  equal,
  not_equal,
  less,
  less_equal,
  greater,
  greater_equal,
  logical_and,
  logical_or,
  logical_xor,
  // Of (dy, y): the gradient at the activation's input.
  relu_gradient,
  tanh_gradient,
  sigmoid_gradient,
  // Of three.
  where,
};

// The remainder that has the sign of `b`.
inline double floored_mod(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

}  // namespace switchyard::detail
