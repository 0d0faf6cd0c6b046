#include "training/scoring_plan.hpp"

#include "autodiff/autodiff.hpp"
#include "kernels/factored.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {

ScoringPlan compile_scoring(const Function& scoring, const std::vector<Variable>& weights,
                            bool allows_factors) {
  Function graph = optimize(scoring);
  ScoringPlan compiled;
  compiled.forward_results = graph.results.size();
  if (!weights.empty()) {
    if (allows_factors && engine_options().tuned) graph = allow_factored_gradients(graph);
    const Tensors gradients = differentiate(graph.results[0], {weights.begin(), weights.end()},
                                            AddedLosses::included, graph.results);
    for (const Tensor& gradient : gradients) {
      compiled.gradient_results.push_back(
          gradient.defined() ? static_cast<int>(graph.results.size()) : ScoringPlan::no_gradient);
      if (gradient.defined()) graph.results.push_back(gradient);
    }
  }
  compiled.plan = std::make_shared<Plan>(std::move(graph));
  return compiled;
}

WeightGradient read_gradient(const Executor& executor, int result, WeightSlots& slots) {
  if (result == ScoringPlan::no_gradient || !executor.result(result).present)
    return {&slots, nullptr};
  const Value& value = executor.result(result);
  const Weight& weight = *slots.weight;
  if (value.shape.rank() == factored_rank && weight.value.shape().rank() == 2)
    return {&slots, value.data, value.shape[1]};
  require(value.size == weight.value.size(), "weight \"{}\" got a gradient of shape {}",
          weight.name, value.shape);
  return {&slots, value.data};
}

}  // namespace switchyard::detail
