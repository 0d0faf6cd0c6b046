#pragma once
// A tuned float32 product whose weights are laid out by a step of their own, for many uses in a
// run.

#include "graph/node.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

struct PackedWeights {
  Tensor values;
  Index features, units;
};

PackedWeights pack_weights(const Tensor& matrix, bool transposed);
// `bias` may be undefined.
Tensor packed_dense(const Tensor& x, const PackedWeights& weights, const Tensor& bias,
                    FusedActivation activation);

}  // namespace switchyard::detail
