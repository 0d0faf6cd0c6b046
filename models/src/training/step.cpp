#include "training/step.hpp"

#include <cmath>

#include "autodiff/autodiff.hpp"
#include "graph/effects.hpp"
#include "kernels/factored.hpp"
#include "passes/passes.hpp"
#include "training/loss.hpp"

namespace switchyard::detail {
namespace {

bool has_penalty(const Weight& weight) { return weight.l1 != 0 || weight.l2 != 0; }

}  // namespace

BatchStep::BatchStep(const Model& model, const Objective& objective, OptimizerState& optimizer,
                     Signature signature)
    : signature_(std::move(signature)) {
  Function graph = optimize(scoring_graph(impl_of(model).graph(), objective));
  if (signature_.training && signature_.reader == Signature::Reader::optimizer &&
      engine_options().tuned && !optimizer.settings.needs_whole_gradients()) {
    graph = allow_factored_gradients(graph);
  }
  forward_results_ = graph.results.size();
  const std::vector<Variable> weights = model.trainable_weights();
  Tensors gradients(weights.size());
  if (signature_.training) {
    gradients = differentiate(graph.results[0], {weights.begin(), weights.end()},
                              AddedLosses::included, graph.results);
  }
  for (std::size_t i = 0; i < weights.size(); ++i) {
    const bool is_regularized = has_penalty(weight_of(weights[i]));
    has_effects_ |= is_regularized;
    if (signature_.training && !gradients[i].defined()) unreachable_.push_back(weights[i]);
    if (!gradients[i].defined() && !is_regularized) continue;
    Trained& trained = trained_.emplace_back(
        Trained{&optimizer.slots_for(weights[i]),
                gradients[i].defined() ? static_cast<int>(graph.results.size()) : -1});
    if (gradients[i].defined()) graph.results.push_back(gradients[i]);
    if (is_regularized && signature_.training)
      trained.penalty_gradient = Array::zeros(dims_of(weights[i]).to_shape(), weights[i].dtype());
  }
  gradients_.reserve(trained_.size());
  executor_ =
      std::make_unique<Executor>(std::make_shared<Plan>(std::move(graph)), signature_.threads);
  has_effects_ |= executor_->plan().has_op(add_loss_op);
  const bool has_loss = has_effects_ || std::ranges::any_of(objective.heads, [](const auto& head) {
                          return LossSpec::of(head.loss) != nullptr;
                        });
  require(has_loss || (!signature_.training && sum_results_ > 0),
          "model \"{}\" has no loss: call compile with one", model.name());
  has_effects_ |= executor_->plan().has_op(update_op);
}

void BatchStep::run_graph(const RunOptions& options) {
  // A route that no batch has taken yet must not make a warm step allocate.
  if (options.rows > reserved_rows_ && !executor_->plan().switches.empty()) {
    executor_->reserve(executor_->plan().memory_estimate(options.rows));
    reserved_rows_ = options.rows;
  }
  if (!has_effects_) return executor_->run(options);
  effects_ = &executor_->run_with_effects(options, forward_results_);
}

void BatchStep::visit_weights(const std::function<void(const Weight&, bool, bool)>& visit) const {
  for (const Trained& trained : trained_)
    visit(*trained.slots->weight, gradient_of(trained).values != nullptr, is_penalized(trained));
}

void BatchStep::finish(Index own_rows, Index total_rows,
                       const std::function<double(const Weight&)>& share) {
  const auto scalar_result = [&](std::size_t i) {
    return element_at(executor_->result(i).data, executor_->result(i).dtype, 0);
  };
  loss_ = scalar_result(0) + effects().added_loss;
  gradients_.clear();
  for (Trained& trained : trained_) {
    WeightGradient gradient = gradient_of(trained);
    if (is_penalized(trained))
      loss_ += add_penalty(trained, gradient.values, share(*trained.slots->weight));
    if (gradient.values != nullptr) gradients_.push_back(gradient);
  }

  double* sum = sums_.data();
  for (std::size_t i = 0; i <= head_losses_; ++i) {
    *sum++ = static_cast<double>(total_rows) * (i == 0 ? loss_ : scalar_result(i));
    *sum++ = static_cast<double>(own_rows);
  }
  for (std::size_t i = 0; i < sum_results_; ++i) {
    const Value& result = executor_->result(1 + head_losses_ + i);
    convert(result.data, result.dtype, sum, float64, result.size);
    sum += result.size;
  }
}

WeightGradient BatchStep::gradient_of(const Trained& trained) const {
  if (trained.result < 0 || !executor_->result(trained.result).present)
    return {trained.slots, nullptr};
  const Value& value = executor_->result(trained.result);
  const Weight& weight = *trained.slots->weight;
  if (value.shape.rank() == factored_rank && weight.value.shape().rank() == 2)
    return {trained.slots, value.data, value.shape[1]};
  require(value.size == weight.value.size(), "weight \"{}\" got a gradient of shape {}",
          weight.name, value.shape);
  return {trained.slots, value.data};
}

bool BatchStep::is_penalized(const Trained& trained) const {
  return has_penalty(*trained.slots->weight) && executor_->was_used(trained.slots->variable);
}

double BatchStep::add_penalty(Trained& trained, const void*& gradient, double share) {
  const Weight& weight = *trained.slots->weight;
  return visit_real(weight.value.dtype(), [&]<class T>(T) {
    const std::span<const T> values = weight.value.values<T>();
    double penalty = 0;
    for (const T w : values) penalty += share * (weight.l1 * std::abs(w) + weight.l2 * w * w);
    if (!signature_.training) return penalty;
    const auto* given = static_cast<const T*>(gradient);
    T* sum = trained.penalty_gradient.mutable_values<T>().data();
    const auto l1 = static_cast<T>(share * weight.l1);
    const auto l2 = static_cast<T>(share * 2 * weight.l2);
    for (std::size_t i = 0; i < values.size(); ++i) {
      sum[i] = (given != nullptr ? given[i] : 0) + l2 * values[i] + (values[i] > 0 ? l1 : 0) -
               (values[i] < 0 ? l1 : 0);
    }
    gradient = sum;
    return penalty;
  });
}

}  // namespace switchyard::detail
