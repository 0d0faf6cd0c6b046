#pragma once
// Ops that gradients, passes, layers and losses use, and that users do not.

#include <optional>
#include <switchyard/ops/arrays.hpp>

#include "graph/node.hpp"
#include "kernels/vector_math.hpp"
#include "ops/attributes.hpp"
#include "ops/promotion.hpp"

namespace switchyard::detail {

// The size of one axis, as an int32 scalar that is known if the size is.
Tensor dim(const Tensor& x, int axis);
// The sizes of `x`, for ops that take a shape.
ops::Extents extents_of(const Tensor& x);
extern const OpDef dim_op;
// Appends the run-time sizes of `shape` to `inputs`; read_extents is the reverse.
ExtentList write_extents(const ops::Extents& shape, Tensors& inputs);
// A -1 in the shape is allowed only with `free_axis`, which gets its position; the size there is 1.
Dims read_extents(const Inference& in, const ExtentList& list, int first_input,
                  int* free_axis = nullptr);

Tensor reshape_like(const Tensor& x, const Tensor& like);
extern const OpDef broadcast_like_op;
Tensor broadcast_like(const Tensor& x, const Tensor& like);
// Sums away the axes along which `like` was broadcast.
Tensor sum_like(const Tensor& x, const Tensor& like);
// `x` once for each row of `like`, along a new first axis.
Tensor repeat_rows(const Tensor& x, const Tensor& like);
// As ops::take, but a negative index is an error too.
Tensor look_up(const Tensor& table, const Tensor& ids);

// Cross-entropy along the last axis of `logits`. Integer labels lack that axis.
Tensor sparse_cross_entropy(const Tensor& logits, const Tensor& labels);
// What `probabilities` is the last-axis softmax, or the sigmoid, of; otherwise undefined.
Tensor logits_of_softmax(const Tensor& probabilities);
Tensor logits_of_sigmoid(const Tensor& probabilities);
// The gradient at an activation's input, from the gradient at its output and that output.
Tensor activation_gradient(FusedActivation activation, const Tensor& dy, const Tensor& y);

// For the pass that fuses epilogues.
std::optional<FusedActivation> fused_activation_of(const OpDef& op);
// The matrix that `x` is the transpose of; otherwise undefined.
Tensor untransposed_matrix(const Tensor& x);
// Whether this is a matmul with neither side transposed.
bool is_plain_matmul(const Node& node);

}  // namespace switchyard::detail
