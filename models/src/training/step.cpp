#include "training/step.hpp"

#include <cmath>
#include <set>
#include <switchyard/ops.hpp>

#include "autodiff/autodiff.hpp"
#include "graph/effects.hpp"
#include "kernels/factored.hpp"
#include "passes/passes.hpp"
#include "training/loss.hpp"
#include "training/metric.hpp"

namespace switchyard::detail {
namespace {

bool has_penalty(const Weight& weight) { return weight.l1 != 0 || weight.l2 != 0; }

double mean_per_row(std::span<const double> sums) { return sums[0] / sums[1]; }

// A model's graph with its layers inlined, for losses and metrics to build on.
class LoweredModel {
 public:
  LoweredModel(const Function& graph, bool training)
      : training_(training), originals_(graph.results), first_copy_(next_node_id()) {
    for (const Node* node : sorted_nodes(graph)) {
      if (!is_global(*node)) std::ranges::copy(node->outputs(), std::back_inserter(originals_));
    }
    copies_ = inline_calls({graph.parameters, originals_}, graph.parameters, training);
    first_added_ = next_node_id();
  }

  // The results, and then every tensor between the layers.
  const Tensors& tensors() const { return copies_; }

  // A user's loss may call layers, draw random numbers or ask for ops::training(). It may also use
  // the model's own tensors, whose draws and effects must not happen a second time.
  Function complete(const Function& scoring) const {
    Function added = scoring;
    const TensorSet fed(scoring.parameters.begin(), scoring.parameters.end());
    bool is_lowered = true;
    sorted_nodes(scoring.results, [&](const Tensor& tensor) {
      const Node& node = node_of(tensor);
      if (is_global(node) || fed.contains(tensor)) return true;
      require(!node.is(placeholder_op),
              "a loss or metric uses a tensor that does not come from the model's inputs");
      if (node.id >= first_copy_ && node.id < first_added_) {
        added.parameters.push_back(tensor);
        return true;
      }
      is_lowered &= node.id >= first_added_ && node.bodies.empty() && !node.is(training_op) &&
                    !node.op->has(is_random);
      return false;
    });
    if (is_lowered) return scoring;
    Tensors arguments = added.parameters;
    added.parameters.insert(added.parameters.end(), originals_.begin(), originals_.end());
    arguments.insert(arguments.end(), copies_.begin(), copies_.end());
    const Function whole{scoring.parameters, replay(added, arguments)};
    return {whole.parameters, inline_calls(whole, whole.parameters, training_)};
  }

 private:
  bool training_;
  Tensors originals_, copies_;
  std::uint64_t first_copy_, first_added_;  // Node ids.
};

}  // namespace

Function BatchStep::scoring_graph(const ModelGraph& graph, const Objective& objective) {
  const LoweredModel model(graph.function, signature_.training);
  Function scoring{graph.function.parameters, {}};
  const Tensors outputs = graph.layout.restore(model.tensors());
  const auto add_parameter = [&](const Signature::Column& column) {
    return scoring.parameters.emplace_back(make_placeholder({column.dtype, column.shape}));
  };
  Tensors targets, weights;
  for (const auto& column : signature_.targets) targets.push_back(add_parameter(column));
  for (const auto& column : signature_.weights)
    weights.push_back(column ? add_parameter(*column) : Tensor());

  std::vector<Totals::Figure> loss_figures{{"loss", 0, 2, mean_per_row}};
  std::vector<Totals::Figure> metric_figures;
  std::set<std::string> taken{"loss"};
  Tensor total;
  Tensors losses, sums, unscored;
  std::size_t target = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Objective::Head& head = objective.heads[i];
    const Tensor y_pred = with_mask(outputs[i], {});
    const std::string prefix = outputs.size() > 1 ? head.name + "_" : "";
    const OriginScope scope(std::make_shared<const std::string>(head.name));
    const LossSpec* loss = LossSpec::of(head.loss);
    if (loss == nullptr) unscored.push_back(y_pred);
    in_context(fmt::format("output \"{}\"", head.name), [&] {
      if (loss != nullptr) {
        const Tensor value =
            loss->reduce(targets[target], y_pred, mask_of(outputs[i]), weights[target],
                         signature_.reader == Signature::Reader::processes);
        const Tensor weighted = head.weight == 1 ? value : value * head.weight;
        total = total.defined() ? total + weighted : weighted;
        if (outputs.size() > 1) {
          losses.push_back(value);
          loss_figures.push_back({prefix + "loss", 2 * losses.size(), 2, mean_per_row});
        }
      }
      for (const auto& [metric, is_weighted] : head.measures) {
        const MetricSpec& spec = MetricSpec::of(metric);
        std::string name = prefix + spec.name;
        if (is_weighted && taken.contains(name)) name = prefix + "weighted_" + spec.name;
        for (int number = 1; !taken.insert(name).second; ++number)
          name = fmt::format("{}{}_{}", prefix, spec.name, number);
        Totals::Figure& figure =
            metric_figures.emplace_back(Totals::Figure{name, 0, 0, spec.result});
        for (const Tensor& sum : spec.sums(targets[target], y_pred, mask_of(outputs[i]),
                                           is_weighted ? weights[target] : Tensor())) {
          figure.count += sums.emplace_back(sum).shape().size();
        }
      }
    });
    if (head.takes_targets()) ++target;
  }

  std::size_t next = 2 * loss_figures.size();
  for (Totals::Figure& figure : metric_figures) {
    figure.first = std::exchange(next, next + figure.count);
    loss_figures.push_back(std::move(figure));
  }
  sums_.resize(next);
  figures_ = std::make_shared<const std::vector<Totals::Figure>>(std::move(loss_figures));
  head_losses_ = losses.size();
  sum_results_ = sums.size();
  scoring.results = {total.defined() ? total : scalar(0, float32)};
  for (const Tensors* part : {&losses, &sums, &unscored})
    scoring.results.insert(scoring.results.end(), part->begin(), part->end());
  return model.complete(scoring);
}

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
  has_effects_ |= executor_->plan().has_op(add_loss_op) || executor_->plan().has_op(update_op);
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
