#include "training/scorer.hpp"

#include "compiler/compile.hpp"
#include "kernels/row_list.hpp"
#include "ops/effects.hpp"
#include "scores/loss.hpp"
#include "training/penalties.hpp"

namespace switchyard::detail {
namespace {

// The gradient of a sparse table also tells which rows owe its penalty, so evaluating needs it too.
bool needs_gradient(const Weight& weight, const Purpose& purpose) {
  return (purpose.training && purpose.asks_for(weight)) ||
         (weight.is_sparse && has_penalty(weight));
}

}  // namespace

Scorer::Scorer(const Model& model, const Objective& objective, OptimizerState& optimizer,
               Signature signature)
    : signature_(std::move(signature)), premises_(impl_of(model)) {
  const Purpose& purpose = signature_.purpose;
  const bool training = purpose.training;
  std::vector<Variable> weights = model.weights();
  premises_.add_weights(weights);
  std::erase_if(weights, std::not_fn(&Variable::trainable));
  ScoringGraph graph = scoring_graph(impl_of(model).graph(), objective, signature_, premises_);
  const bool allows_factors = !purpose.gradients_go_to_user && purpose.cluster == nullptr &&
                              !optimizer.settings.needs_whole_gradients();
  Compilation compilation{.training = training, .is_inlined = true, .threads = signature_.threads};
  if (impl_of(model).training.draws.began_in_format_1)
    compilation.sinking = Sinking::keeping_every_draw;
  for (const Variable& variable : weights) {
    const Weight& weight = weight_of(variable);
    if (!needs_gradient(weight, purpose)) continue;
    compilation.gradients.push_back(
        {variable, allows_factors && !has_penalty(weight) && !weight.is_sparse, weight.is_sparse});
  }
  const std::shared_ptr<const Plan> plan = compile(std::move(graph.function), compilation);
  if (plan->has_op(add_loss_op)) graph.layout.add_named_losses(plan->graph);
  layout_ = std::make_shared<const ScoreLayout>(std::move(graph.layout));
  executor_ = std::make_unique<Executor>(plan, signature_.threads);

  auto planned = plan->gradients.begin();
  Tensors trained;
  for (const Variable& weight : weights) {
    const PlannedGradient gradient =
        needs_gradient(weight_of(weight), purpose) ? *planned++ : PlannedGradient();
    const bool is_regularized = has_penalty(weight_of(weight));
    has_effects_ |= is_regularized;
    if (training && !gradient.result) unreachable_.push_back(weight);
    if (!gradient.result && !is_regularized) continue;
    trained_.push_back({&optimizer.slots_for(weight), gradient, is_regularized});
    trained.push_back(weight);
  }
  weights_read_ = WeightsRead(*plan, trained);
  has_effects_ |= plan->has_op(add_loss_op);
  const bool has_loss = has_effects_ || std::ranges::any_of(objective.heads, [](const auto& head) {
                          return LossSpec::of(head.loss) != nullptr;
                        });
  require(has_loss || (!training && layout_->metric_results > 0),
          "model \"{}\" has no loss: call compile with one", model.name());
  has_effects_ |= plan->has_op(update_op);
  if (training && plan->has_op(update_op))
    update_order_ = UpdateOrder(impl_of(model).graph().function);
}

// Of the last run. Its values are null if it is absent.
WeightGradient Scorer::read_gradient(Trained& trained) const {
  WeightSlots& slots = *trained.slots;
  const std::optional<std::size_t>& result = trained.gradient.result;
  if (!result || !executor_->result(*result).present) return {&slots, nullptr};
  const Value& value = executor_->result(*result);
  if (value.form == Form::factors) return {&slots, value.data, value.shape[0]};
  require(value.size == slots.weight->value.size(), "weight \"{}\" got a gradient of shape {}",
          slots.weight->name, value.shape);
  if (value.form != Form::rows) return {&slots, value.data};
  const RowList& list = RowList::in(value);
  trained.rows.begin(slots.weight->value, list.count);
  trained.rows.add({list.ids, static_cast<std::size_t>(list.count)}, list.values);
  return WeightGradient::of_rows(slots, trained.rows);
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
    update_order_.sort(outcome.effects);
    outcome.loss = outcome.effects.added_loss;
  } else {
    executor_->run(options);
  }
  outcome.loss += element_at(executor_->result(0).data, executor_->result(0).dtype, 0);
  for (const int position : weights_read_.in_last_run(*executor_)) {
    Trained& trained = trained_[position];
    const WeightGradient gradient = read_gradient(trained);
    const bool owes_penalty =
        trained.has_penalty &&
        (trained.slots->weight->is_sparse ? gradient.values != nullptr
                                          : executor_->was_used(trained.slots->variable));
    if (owes_penalty) outcome.penalized.push_back(outcome.gradients.size());
    if (owes_penalty || gradient.values != nullptr) outcome.gradients.push_back(gradient);
  }
}

}  // namespace switchyard::detail
