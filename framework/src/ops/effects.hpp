#pragma once
// Side effects ride on a tensor: each of these ops passes `carrier` on, and its effect counts in a
// run only if the carrier was used by a branch that ran. Effects are applied after the run, so a
// step that throws changes nothing.

#include "graph/node.hpp"

namespace switchyard::detail {

enum class UpdateKind : std::uint8_t {
  statistic,  // Applied by training steps only.
  state,      // Applied by every run.
  shift,      // Added once to a weight, after the optimizer has updated it. Never in a file.
};

// Inputs: the carrier and a scalar.
extern const OpDef add_loss_op;
struct AddedLoss {
  int number = 0;      // Given when calls are inlined.
  std::string name{};  // If it is logged by itself.

  void fields(AttributeFields& f) { f(name); }
};

// Inputs: the carrier, the variable and a value.
extern const OpDef update_op;
struct UpdateSpec {
  UpdateKind kind = UpdateKind::statistic;
  double momentum = 0;

  void fields(AttributeFields& f) {
    f.choice(kind, UpdateKind::state);
    f(momentum);
  }
};

// Adds the sum of `loss` to the model's loss. In a per-row branch, it is weighted by the branch's
// share of the rows.
Tensor with_loss(const Tensor& carrier, const Tensor& loss, std::string name = {});
// `x` before any losses with names were put on it.
Tensor without_named_losses(Tensor x);
// Sets variable = momentum * variable + (1 - momentum) * value. The only way to make an update op,
// since a shape rule cannot tell a variable from another tensor.
Tensor with_update(const Tensor& carrier, const Tensor& variable, const Tensor& value,
                   double momentum, UpdateKind kind);

bool is_state_update(const Node& node);
// The variables that stateful layers carry from run to run.
Tensors state_variables(const Function& graph);
// A scalar 1 that is present if the loss of an add_loss node counts. It starts that loss's
// gradient.
Tensor one_if_counted(const Node& added_loss);

}  // namespace switchyard::detail
