#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// For a matmul by a matrix or a pointwise convolution, the same product as an op that takes an
// epilogue; otherwise undefined.
Tensor as_dense(const Node& node, const Tensors& inputs);

// Whether this is such an op, with weights that are not transposed.
bool is_plain_dense(const Node& node);

// Whether the gradient of a weight of this type would be kept in factors, given a single row.
bool is_worth_factoring(const Type& weight);
// Whether this is the gradient of such a product's weights.
bool can_stay_in_factors(const Tensor& gradient);
// Attributes with which the node that makes it does so, in runs that have few rows.
Attributes allowing_factors(const Node& node);

}  // namespace switchyard::detail
