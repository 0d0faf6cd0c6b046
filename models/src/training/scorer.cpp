#include "training/scorer.hpp"

#include "compiler/compile.hpp"
#include "ops/effects.hpp"
#include "training/loss.hpp"
#include "training/penalties.hpp"

namespace switchyard::detail {
namespace {

// A gradient of the last run. Its values are null if it is absent.
WeightGradient read_gradient(const Executor& executor, const PlannedGradient& planned,
                             WeightSlots& slots) {
  if (!planned.result || !executor.result(*planned.result).present) return {&slots, nullptr};
  const Value& value = executor.result(*planned.result);
  if (value.form == Form::factors) return {&slots, value.data, value.shape[0]};
  require(value.size == slots.weight->value.size(), "weight \"{}\" got a gradient of shape {}",
          slots.weight->name, value.shape);
  return {&slots, value.data};
}

}  // namespace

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
  Compilation compilation{.training = training, .is_inlined = true, .threads = signature_.threads};
  if (impl_of(model).training.draws.began_in_format_1)
    compilation.sinking = Sinking::keeping_every_draw;
  for (const Variable& weight : weights) {
    if (training)
      compilation.gradients.push_back({weight, allows_factors && !has_penalty(weight_of(weight))});
  }
  const std::shared_ptr<const Plan> plan = compile(graph.function, compilation);
  layout_ = graph.layout;
  executor_ = std::make_unique<Executor>(plan, signature_.threads);

  for (std::size_t i = 0; i < weights.size(); ++i) {
    const PlannedGradient gradient = training ? plan->gradients[i] : PlannedGradient();
    const bool is_regularized = has_penalty(weight_of(weights[i]));
    has_effects_ |= is_regularized;
    if (training && !gradient.result) unreachable_.push_back(weights[i]);
    if (gradient.result || is_regularized)
      trained_.push_back({&optimizer.slots_for(weights[i]), gradient, is_regularized});
  }
  has_effects_ |= plan->has_op(add_loss_op);
  const bool has_loss = has_effects_ || std::ranges::any_of(objective.heads, [](const auto& head) {
                          return LossSpec::of(head.loss) != nullptr;
                        });
  require(has_loss || (!training && layout_->metric_results > 0),
          "model \"{}\" has no loss: call compile with one", model.name());
  has_effects_ |= plan->has_op(update_op);
}

void Scorer::run(const LoadedBatch& batch, const Draw& draw, Outcome& outcome) {
  // A route that no batch has taken yet must not make a warm step allocate.
  if (batch.rows.count > reserved_rows_ && !executor_->plan().nests.empty()) {
    executor_->reserve(batch.rows.count);
    reserved_rows_ = batch.rows.count;
  }
  outcome.gradients.reserve(trained_.size());

  const RunOptions options = batch.bind(*executor_, draw);
  if (has_effects_) {
    outcome.effects = executor_->run_with_effects(options);
    outcome.loss = outcome.effects.added_loss;
  } else {
    executor_->run(options);
  }
  outcome.loss += element_at(executor_->result(0).data, executor_->result(0).dtype, 0);
  for (const Trained& trained : trained_) {
    const WeightGradient gradient = read_gradient(*executor_, trained.gradient, *trained.slots);
    const bool owes_penalty = trained.has_penalty && executor_->was_used(trained.slots->variable);
    if (owes_penalty) outcome.penalized.push_back(outcome.gradients.size());
    if (owes_penalty || gradient.values != nullptr) outcome.gradients.push_back(gradient);
  }
}

}  // namespace switchyard::detail
