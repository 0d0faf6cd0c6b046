#include "training/scorer.hpp"

#include "graph/effects.hpp"
#include "training/loss.hpp"
#include "training/penalties.hpp"
#include "training/scoring_plan.hpp"

namespace switchyard::detail {

Scorer::Scorer(const Model& model, const Objective& objective, OptimizerState& optimizer,
               Signature signature)
    : signature_(std::move(signature)), premises_(impl_of(model)) {
  const auto [training, gradients_go_to_user, cluster] = signature_.purpose;
  premises_.add_weights(model.weights());
  const ScoringGraph graph =
      scoring_graph(impl_of(model).graph(), objective, signature_, premises_);
  const std::vector<Variable> weights = model.trainable_weights();
  const bool allows_factors =
      !gradients_go_to_user && cluster == nullptr && !optimizer.settings.needs_whole_gradients();
  const ScoringPlan compiled =
      compile_scoring(graph.function, training ? weights : std::vector<Variable>(), allows_factors);
  layout_ = graph.layout;
  forward_results_ = compiled.forward_results;
  executor_ = std::make_unique<Executor>(compiled.plan, signature_.threads);

  for (std::size_t i = 0; i < weights.size(); ++i) {
    const int result = training ? compiled.gradient_results[i] : ScoringPlan::no_gradient;
    const bool is_regularized = has_penalty(weight_of(weights[i]));
    has_effects_ |= is_regularized;
    if (training && result == ScoringPlan::no_gradient) unreachable_.push_back(weights[i]);
    if (result != ScoringPlan::no_gradient || is_regularized)
      trained_.push_back({&optimizer.slots_for(weights[i]), result, is_regularized});
  }
  has_effects_ |= compiled.plan->has_op(add_loss_op);
  const bool has_loss = has_effects_ || std::ranges::any_of(objective.heads, [](const auto& head) {
                          return LossSpec::of(head.loss) != nullptr;
                        });
  require(has_loss || (!training && layout_->metric_results > 0),
          "model \"{}\" has no loss: call compile with one", model.name());
  has_effects_ |= compiled.plan->has_op(update_op);
}

void Scorer::run(const LoadedBatch& batch, const Draw& draw, Outcome& outcome) {
  // A route that no batch has taken yet must not make a warm step allocate.
  if (batch.rows.count > reserved_rows_ && !executor_->plan().switches.empty()) {
    executor_->reserve(executor_->plan().memory_estimate(batch.rows.count));
    reserved_rows_ = batch.rows.count;
  }
  outcome.gradients.reserve(trained_.size());

  const RunOptions options = batch.bind(*executor_, draw);
  if (has_effects_) {
    outcome.effects = executor_->run_with_effects(options, forward_results_);
    outcome.loss = outcome.effects.added_loss;
  } else {
    executor_->run(options);
  }
  outcome.loss += element_at(executor_->result(0).data, executor_->result(0).dtype, 0);
  for (const Trained& trained : trained_) {
    const WeightGradient gradient =
        read_gradient(*executor_, trained.gradient_result, *trained.slots);
    const bool owes_penalty = trained.has_penalty && executor_->was_used(trained.slots->variable);
    if (owes_penalty) outcome.penalized.push_back(outcome.gradients.size());
    if (owes_penalty || gradient.values != nullptr) outcome.gradients.push_back(gradient);
  }
}

}  // namespace switchyard::detail
