#pragma once
// The nodes that have no inputs.

#include <atomic>
#include <switchyard/variable.hpp>

#include "graph/node.hpp"

namespace switchyard::detail {

extern const OpDef placeholder_op;
extern const OpDef constant_op;  // Its values are in Node::known, unless it is left out.
extern const OpDef variable_op;  // Its payload is a Weight.
extern const OpDef training_op;
extern const OpDef in_row_branch_op;

struct Weight : Payload {
  Array value;  // Written in place: plans keep its address.
  std::string name;
  bool trainable = true;
  // The penalty is l1 * sum|w| + l2 * sum(w^2).
  double l1 = 0;
  double l2 = 0;
  // Plus this times the mean |cosine| between the rows of a matrix, or between its columns.
  double orthogonal = 0;
  bool orthogonal_by_columns = false;
  // Applied to the values after each update.
  std::function<void(Array&)> constraint;
  // A matrix whose rows learn only in the steps that look them up. Its constraint takes any rows.
  bool is_sparse = false;
};

Tensor make_placeholder(const Type& type, std::string name = {}, bool holds_texts = false);
// A placeholder for an argument, with all that is known of it.
Tensor placeholder_like(const Tensor& argument);
// Shares `value`, which must never change.
Tensor make_constant(Array value);
// A boolean scalar, fixed when the graph is lowered: whether a per-row branch encloses it.
Tensor in_row_branch();
Tensor scalar(double value, DType dtype);
// Stands for an optional input that is not given.
Tensor left_out();
// The name of a model's input; empty for any other node.
std::string input_name(const Node& node);
bool is_text_placeholder(const Tensor& x);

// Whether a node is visible in every function without being captured.
inline bool is_global(const Node& node) { return node.is(constant_op) || node.is(variable_op); }
Weight& weight_of(const Tensor& variable);
Variable as_variable(const Tensor& variable);

// Grows whenever a `trainable` flag is set, so that a plan knows when to look at its own.
std::atomic<std::uint64_t>& trainable_version();

}  // namespace switchyard::detail
