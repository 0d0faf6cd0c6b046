#pragma once

#include "kernels/general.hpp"
#include "kernels/vector_math.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {

struct Reducer {
  BinaryFunction<double> real;
  BinaryFunction<Index> integer;
  double real_start;
  Index integer_start;
  BinaryMath tuned = BinaryMath::none;
};

extern const Reducer summation;

// Folds the axes of `x` whose bits are set in `axes` into `y`.
void reduce(Kernel& k, const Reducer& reducer, const Value& x, unsigned axes, const Value& y);

}  // namespace switchyard::detail
