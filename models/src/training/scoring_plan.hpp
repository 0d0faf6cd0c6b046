#pragma once
// Compiles a scoring graph, and finds the gradients among the plan's results.

#include "optimizers/optimizer.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {

struct ScoringPlan {
  static constexpr int no_gradient = -1;

  std::shared_ptr<const Plan> plan;
  std::size_t forward_results = 0;
  std::vector<int> gradient_results;  // For each weight.
};

// Differentiates the first result, with the added losses, by `weights`, which may be none.
ScoringPlan compile_scoring(const Function& scoring, const std::vector<Variable>& weights,
                            bool allows_factors);

// A gradient of the last run. Its values are null if it is absent.
WeightGradient read_gradient(const Executor& executor, int result, WeightSlots& slots);

}  // namespace switchyard::detail
