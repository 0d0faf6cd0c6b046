#pragma once
// Ops that gradients, passes, layers and losses use, and that users do not.

#include <optional>
#include <switchyard/ops/arrays.hpp>

#include "graph/node.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

// The size of one axis, as an int32 scalar that is known if the size is.
Tensor dim(const Tensor& x, int axis);
// The sizes of `x`, for ops that take a shape.
ops::Extents extents_of(const Tensor& x);
// Appends `shape` to `ints`, and its run-time sizes to `inputs`; read_extents is the reverse.
void write_extents(const ops::Extents& shape, Tensors& inputs, std::vector<Index>& ints);
// A -1 in the shape is allowed only with `free_axis`, which gets its position; the size there is 1.
Dims read_extents(const Inference& in, std::size_t first_int, int first_input,
                  int* free_axis = nullptr);

Tensor reshape_like(const Tensor& x, const Tensor& like);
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
bool is_add(const OpDef& op);
bool is_subtract(const OpDef& op);
bool is_multiply(const OpDef& op);
std::optional<FusedActivation> fused_activation_of(const OpDef& op);
// For a matmul by a matrix, the same product as an op that takes an epilogue; otherwise undefined.
Tensor as_dense(const Node& node, const Tensors& inputs);
// Whether this is a matmul with neither side transposed.
bool is_plain_matmul(const Node& node);
// Reads and checks ints[0] of an op that takes an epilogue.
FusedActivation fused_activation(const Attributes& attributes);

}  // namespace switchyard::detail
