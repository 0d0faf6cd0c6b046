#include "training/trainer.hpp"

#include <cmath>
#include <switchyard/settings.hpp>

#include "feeding/feed.hpp"

namespace switchyard {
namespace detail {
namespace {

// The type of a batch of `values`. An axis that is free in the output stays free, so that one plan
// serves every length.
BatchStep::Signature::Column column_for(const Array& values, DType dtype, const Dims& output,
                                        const Batches& batches) {
  Dims shape(values.shape());
  if (shape.rank() > 0) shape[0] = batches.has_free_input() ? batch_rows : unknown_size;
  for (int axis = 1; axis < std::min(shape.rank(), output.rank()); ++axis) {
    if (output[axis] < 0) shape[axis] = unknown_size;
  }
  return {dtype, shape};
}

Logs score_one_batch(const Model& handle, const Feed& x, const Feed& y, const Feed& sample_weight,
                     bool training) {
  ModelImpl& model = impl_of(handle);
  Trainer& trainer = model.trainer();
  auto [batches, step] = trainer.prepare(handle, x, y, sample_weight, std::nullopt, training);
  run_step(model, *step, batches.load(0, step->executor()));
  Totals totals;
  step->add_to(totals);
  Logs logs = totals.logs();
  if (training && !std::isfinite(step->loss())) refuse_loss(step->loss(), "in train_on_batch");
  trainer.commit(model, *step);
  return logs;
}

void check_loaded(const std::string& refusal, std::string_view part) {
  require(refusal.empty(), "the {} of the model's file could not be restored ({}): call compile",
          part, refusal);
}

}  // namespace

Trainer& ModelImpl::trainer() {
  require(compiled != nullptr, "model \"{}\" has no loss or optimizer: call compile first",
          state().name);
  return *compiled;
}

const Objective& Trainer::objective(const ModelGraph& graph) {
  check_loaded(objective_refusal, "losses and metrics");
  if (!objective_ || version_ != trainable_version()) {
    version_ = trainable_version();
    steps_.clear();
    objective_.reset();
    objective_.emplace(options, graph.output_names);
    output_shapes_.clear();
    for (std::size_t i = 0; i < objective_->heads.size(); ++i) {
      if (objective_->heads[i].takes_targets())
        output_shapes_.push_back(dims_of(graph.function.results[i]));
    }
  }
  return *objective_;
}

Trainer::Prepared Trainer::prepare(const Model& model, const Feed& x, const Feed& y,
                                   const Feed& sample_weight, std::optional<Index> batch_size,
                                   bool training, Reader reader) {
  ++preparations;
  const bool is_shared = reader == Reader::processes;
  if (training) check_loaded(optimizer_refusal, "optimizer");
  const ModelGraph& graph = impl_of(model).graph_for(x);
  const std::vector<std::string>& names = objective(graph).target_names;
  Batches batches(graph, x, batch_size);
  require(batches.rows() > 0 || (is_shared && !batch_size), "the inputs have no rows");
  require(batches.has_free_input() || !is_shared,
          "processes share a batch by its rows, so an input needs a free batch axis");

  // A list may also hold an array for each output that takes no targets.
  const auto for_targets = [&](const Feed& feed, const char* kind, bool allow_missing) {
    if (feed.entries().size() == names.size() || feed.entries().size() != graph.output_names.size())
      return match_feed(feed, names, kind, allow_missing);
    std::vector<const Array*> arrays;
    const std::vector<const Array*> all = match_feed(feed, graph.output_names, kind);
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (objective_->heads[i].takes_targets()) arrays.push_back(all[i]);
    }
    return arrays;
  };
  BatchStep::Signature signature{.training = training, .reader = reader, .threads = num_threads()};
  const std::vector<const Array*> targets = for_targets(y, "target", false);
  for (std::size_t i = 0; i < targets.size(); ++i) {
    batches.add_column(*targets[i], targets[i]->dtype(), "target", names[i]);
    signature.targets.push_back(
        column_for(*targets[i], targets[i]->dtype(), output_shapes_[i], batches));
  }
  signature.weights.resize(targets.size());
  if (const auto& given = sample_weight.entries(); !given.empty()) {
    const bool is_for_all = given.size() == 1 && given[0].name.empty();
    const auto weights = is_for_all ? std::vector(targets.size(), &given[0].values)
                                    : for_targets(sample_weight, "sample_weight", true);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] == nullptr) continue;
      batches.add_column(*weights[i], float32, "sample_weight", names[i]);
      signature.weights[i] = column_for(*weights[i], float32, output_shapes_[i], batches);
    }
  }
  return {std::move(batches), step_for(model, signature)};
}

std::shared_ptr<BatchStep> Trainer::step_for(const Model& model,
                                             const BatchStep::Signature& signature) {
  for (const auto& step : steps_) {
    if (step->signature() == signature) return step;
  }
  constexpr std::size_t most_kept = 8;
  if (steps_.size() == most_kept) steps_.pop_front();
  return steps_.emplace_back(std::make_shared<BatchStep>(
      model, *objective_, OptimizerState::of(options.optimizer), signature));
}

void Trainer::commit(ModelImpl& model, BatchStep& step) const {
  const bool training = step.signature().training;
  if (training) {
    OptimizerState::of(options.optimizer)
        .apply(step.gradients(), step.executor().threads(), step.executor().plan().options.tuned);
    ++model.steps;
  }
  apply_updates(step.effects(), training);
}

void run_step(const ModelImpl& model, BatchStep& step, RunOptions options) {
  options.seed = model.seed;
  options.step = model.steps;
  step.run(options);
}

void refuse_loss(double loss, std::string_view place) {
  fail(
      "the loss is {} {}, so the step was not applied; look for NaN or infinity in the data, or "
      "lower the learning rate",
      std::isnan(loss) ? "NaN" : "infinite", place);
}

}  // namespace detail

using namespace detail;

void Model::compile(CompileOptions options) const {
  ModelImpl& model = impl_of(*this);
  auto trainer = std::make_shared<Trainer>(std::move(options));
  if (!model.is_sequential()) trainer->objective(model.graph());
  model.compiled = std::move(trainer);
}

Optimizer Model::optimizer() const {
  const Trainer& trainer = impl_of(*this).trainer();
  check_loaded(trainer.optimizer_refusal, "optimizer");
  return trainer.options.optimizer;
}

Logs Model::train_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  return score_one_batch(*this, x, y, sample_weight, true);
}

Logs Model::test_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  return score_one_batch(*this, x, y, sample_weight, false);
}

Gradients Model::gradients(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  ModelImpl& model = impl_of(*this);
  auto [batches, step] = model.trainer().prepare(*this, x, y, sample_weight, std::nullopt, true,
                                                 Trainer::Reader::caller);
  // In a custom loop the model counts no steps, and dropout must still move on.
  RunOptions run = batches.load(0, step->executor());
  run.seed = model.seed;
  run.step = ~model.extra_draws++;
  step->run(run);
  Gradients result;
  for (const auto& [slots, values, factor_rows] : step->gradients()) {
    result.entries_.emplace_back(
        slots->variable,
        Array::borrow(values, slots->weight->value.shape(), slots->variable.dtype()).copy());
  }
  return result;
}

}  // namespace switchyard
