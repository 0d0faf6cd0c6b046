#pragma once
// The table of op cases. Each case drives a check of its values, of its gradients against finite
// differences in float64, and of the tuned path against the reference. Another test fails if any
// registered op is in no case's plan.

#include "support/support.hpp"

namespace switchyard::tests {

using In = const Tensors&;

struct OpCase {
  std::string name;
  std::function<Tensor(In)> build;
  // Real inputs are run as float32 and as float64, and differentiated; others stay as they are.
  std::vector<Array> inputs;
  // Worked out by hand or by an independent formula. Larger cases of an op may leave it out.
  std::optional<Array> expected{};
  // The first `batched` inputs have a free first axis, and are also run with 0 rows and with 1.
  int batched = 0;
  // Off where the op has no gradient, or the inputs sit on a kink.
  bool differentiable = true;
  // About how many elements of each input get a finite difference. Each costs four runs.
  int probes = 24;
};

// At namespace scope: `const AddOpCases cases([] { return std::vector<OpCase>{...}; });`
struct AddOpCases {
  explicit AddOpCases(std::vector<OpCase> (*make)());
};

}  // namespace switchyard::tests
