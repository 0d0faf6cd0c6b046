#pragma once

#include "graph/node.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

// Inputs are (x, weights[, bias]).
extern const OpDef dense_op;
struct DenseSpec {
  FusedActivation activation = FusedActivation::none;
  bool transposes_weights = false;  // They are (units, features), as a tied table is.
};

// Inputs are (dz, x, weights), where dz is the gradient before the activation. Outputs are the
// gradients of x, the weights and the bias.
extern const OpDef dense_gradient_op;
struct DenseGradientSpec {
  bool wants_x, wants_weights, wants_bias;
  bool transposes_weights;
  bool allows_factors = false;
};

// For a matmul by a matrix or a pointwise convolution, the same product as an op that takes an
// epilogue; otherwise undefined.
Tensor as_dense(const Node& node, const Tensors& inputs);

// Whether this is such an op, with weights that are not transposed.
bool is_plain_dense(const Node& node);

// Whether the gradient of a weight of this type would be kept in factors, given a single row.
bool is_worth_factoring(const Type& weight);
// Whether this is the gradient of such a product's weights.
bool can_stay_in_factors(const Tensor& gradient);
// For the node that makes it: a and b, where it is a^T b.
Tensors factors_of(const Node& node);
// Attributes with which that node leaves it in factors, in runs that have few rows.
Attributes allowing_factors(const Node& node);

}  // namespace switchyard::detail
