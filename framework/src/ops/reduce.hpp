#pragma once

#include "kernels/kernel.hpp"
#include "kernels/reduction.hpp"

namespace switchyard::detail {

// Folds the axes of `x` whose bits are set in `axes` into `y`.
void reduce(Kernel& k, Fold fold, const Value& x, unsigned axes, const Value& y);

}  // namespace switchyard::detail
