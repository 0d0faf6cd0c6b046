#pragma once
// Side effects ride on a tensor: each of these ops passes `carrier` on, and its effect counts in a
// run only if the carrier was used by a branch that ran. Effects are applied after the run, so a
// step that throws changes nothing.

#include <switchyard/variable.hpp>

#include "graph/node.hpp"

namespace switchyard::detail {

extern const OpDef add_loss_op;  // Inputs: the carrier and a scalar.
extern const OpDef update_op;    // Inputs: the carrier, the variable and a value.

enum class UpdateKind : std::uint8_t {
  statistic,  // Applied by training steps only.
  state,      // Applied by every run.
};

// Adds the sum of `loss` to the model's loss. In a per-row branch, it is weighted by the branch's
// share of the rows.
Tensor with_loss(const Tensor& carrier, const Tensor& loss);
// Sets variable = momentum * variable + (1 - momentum) * value.
Tensor with_update(const Tensor& carrier, const Variable& variable, const Tensor& value,
                   double momentum, UpdateKind kind);

bool is_state_update(const Node& node);

OpList effect_ops();

}  // namespace switchyard::detail
