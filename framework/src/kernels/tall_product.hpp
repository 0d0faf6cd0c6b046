#pragma once
// The gradients of a product of many rows by small weights, such as a pointwise convolution. They
// are bound by memory, so all three are found in one pass over the rows.

#include "kernels/kernel.hpp"
#include "kernels/product.hpp"

namespace switchyard::detail {

// z = x weights + bias. A gradient is left out if it is null.
struct TallProduct {
  Index rows, features, units;
  const float *x, *weights, *dz;
  float *dx, *dweights, *dbias;
};

bool is_tall(Index rows, Index features, Index units);
// `finish` is for dx. Threads and scratch memory come from `k`.
void find_gradients(const TallProduct& product, const Finish& finish, Kernel& k);

}  // namespace switchyard::detail
