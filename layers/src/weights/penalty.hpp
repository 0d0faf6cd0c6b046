#pragma once
// How a Regularizer acts on a weight, or on a layer's output.

#include <switchyard/regularizers.hpp>
#include <switchyard/tensor.hpp>

namespace switchyard::detail {

struct Weight;

bool has_penalty(const Regularizer& regularizer);
// Throws if it does not suit a weight of that rank.
void set_regularizer(Weight& weight, int rank, const Regularizer& regularizer);
Regularizer regularizer_of(const Weight& weight);
// The same penalty as a scalar in the graph.
Tensor penalty_on(const Tensor& x, const Regularizer& regularizer);

}  // namespace switchyard::detail
