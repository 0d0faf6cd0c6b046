// The loops of fit and evaluate.
#include <cmath>
#include <iostream>
#include <switchyard/callbacks.hpp>

#include "inference/routes.hpp"
#include "training/epochs.hpp"
#include "training/progress.hpp"

namespace switchyard {
namespace {

using namespace detail;

// Counts the rows of each branch over the steps that an epoch uses.
class RouteTally {
 public:
  void watch(const std::shared_ptr<BatchStep>& step) {
    if (std::ranges::find(steps_, step) == steps_.end())
      steps_.emplace_back(step)->executor().clear_route_counts();
  }
  RouteCounts counts() const {
    RouteCounts counts;
    for (const auto& step : steps_) add_route_counts(step->executor(), counts);
    return counts;
  }

 private:
  std::vector<std::shared_ptr<BatchStep>> steps_;
};

void warn(const std::string& what, std::vector<std::string> names, const char* advice) {
  constexpr std::size_t most_named = 8;
  if (const std::size_t count = names.size(); count > most_named) {
    names.resize(most_named);
    names.push_back(fmt::format("and {} more", count - most_named));
  }
  std::clog << fmt::format("warning: {}: {}. {}\n", what, join(names), advice);
}

void warn_of_weights(Trainer& trainer, const BatchStep& step) {
  if (step.unreachable_weights().empty() || std::exchange(trainer.has_warned_of_weights, true))
    return;
  std::vector<std::string> names;
  for (const Variable& weight : step.unreachable_weights()) names.push_back(weight.name());
  warn("no route gives these weights a gradient", names,
       "A gate that is read only through argmax cannot learn; see MixtureOfExperts.");
}

void warn_of_branches(Trainer& trainer, const RouteCounts& counts) {
  std::vector<std::string> names;
  for (const auto& [name, branches] : counts) {
    for (const auto& [branch, rows] : branches) {
      if (rows == 0) names.push_back(fmt::format("branch {} of \"{}\"", branch, name));
    }
  }
  if (names.empty() || std::exchange(trainer.has_warned_of_branches, true)) return;
  warn("these branches got no rows in a whole epoch", names, "They stay as they were.");
}

Logs evaluate_epoch(const Model& handle, Epochs& data, int epoch, int verbose,
                    RouteCounts* routes) {
  ModelImpl& model = impl_of(handle);
  Progress progress(verbose, "Evaluation", data.begin(epoch));
  Totals totals;
  RouteTally tally;
  Index batch = 0;
  while (const auto loaded = data.load(batch)) {
    tally.watch(loaded->step);
    run_step(model, *loaded->step, loaded->options);
    model.trainer().commit(model, *loaded->step);
    loaded->step->add_to(totals);
    progress.update(++batch, totals);
  }
  require(batch > 0, "the source gave no batch to evaluate");
  if (routes != nullptr) *routes = tally.counts();
  Logs logs = totals.logs();
  progress.finish(batch, logs);
  return logs;
}

class Fit {
 public:
  Fit(const Model& model, const FitOptions& options, std::unique_ptr<Epochs> data,
      std::unique_ptr<Epochs> held_out)
      : handle_(model),
        model_(impl_of(model)),
        options_(options),
        data_(std::move(data)),
        validation_(std::move(held_out)) {
    require(options.initial_epoch >= 0 && options.epochs >= 0,
            "epochs and initial_epoch cannot be negative");
    require(options.validation_freq >= 1, "validation_freq must be at least 1, got {}",
            options.validation_freq);
    require(std::ranges::count(options.callbacks, nullptr) == 0, "a callback is null");
    const bool has_arrays = !options.validation_data.x.entries().empty();
    require((validation_ ? 1 : 0) + (has_arrays ? 1 : 0) + (options.validation_source ? 1 : 0) <= 1,
            "give only one of validation_split, validation_data and validation_source");
    if (has_arrays)
      validation_ = in_context("validation_data", [&] {
        return array_epochs(model, options.validation_data, {options.batch_size}).first;
      });
    if (options.validation_source)
      validation_ = source_epochs(model, options.validation_source, false);
  }

  History run() {
    model_.stop_requested = false;
    for (const auto& callback : options_.callbacks) callback->on_train_begin(handle_);
    History history;
    for (int epoch = options_.initial_epoch; epoch < options_.epochs && !model_.stop_requested;
         ++epoch) {
      for (const auto& [name, value] : run_epoch(epoch)) history[name].push_back(value);
    }
    OptimizerState::of(handle_.optimizer()).adopt_averages();
    for (const auto& callback : options_.callbacks) callback->on_train_end(handle_);
    return history;
  }

 private:
  Logs run_epoch(int epoch) {
    for (const auto& callback : options_.callbacks) callback->on_epoch_begin(handle_, epoch);
    Progress progress(options_.verbose, fmt::format("Epoch {}/{}", epoch + 1, options_.epochs),
                      data_->begin(epoch));
    Totals totals;
    RouteTally tally;
    Index batch = 0;
    for (; !model_.stop_requested && run_batch(epoch, batch, totals, tally); ++batch)
      progress.update(batch + 1, totals);
    require(batch > 0 || model_.stop_requested, "the source gave no batch in epoch {}", epoch + 1);

    const RouteCounts routes = tally.counts();
    if (!model_.stop_requested) warn_of_branches(model_.trainer(), routes);
    if (options_.routes != nullptr) *options_.routes = routes;
    Logs logs = totals.logs();
    if (validation_ && (epoch + 1) % options_.validation_freq == 0) {
      for (const auto& [name, value] : evaluate_epoch(handle_, *validation_, epoch, 0, nullptr))
        logs["val_" + name] = value;
    }
    progress.finish(batch, logs);
    for (const auto& callback : options_.callbacks) callback->on_epoch_end(handle_, epoch, logs);
    return logs;
  }

  // False after the last batch.
  bool run_batch(int epoch, Index batch, Totals& totals, RouteTally& tally) {
    const auto loaded = data_->load(batch);
    if (!loaded) return false;
    for (const auto& callback : options_.callbacks) callback->on_train_batch_begin(handle_, batch);
    BatchStep& step = *loaded->step;
    warn_of_weights(model_.trainer(), step);
    tally.watch(loaded->step);
    run_step(model_, step, loaded->options);
    step.add_to(totals);
    const bool is_finite = std::isfinite(step.loss());
    if (is_finite) model_.trainer().commit(model_, step);
    if (!options_.callbacks.empty()) {
      const Logs logs = totals.logs();
      for (const auto& callback : options_.callbacks)
        callback->on_train_batch_end(handle_, batch, logs);
    }
    // A callback such as TerminateOnNaN may choose to end quietly.
    if (!is_finite && !model_.stop_requested)
      refuse_loss(step.loss(), fmt::format("in batch {} of epoch {}", batch + 1, epoch + 1));
    return true;
  }

  const Model& handle_;
  ModelImpl& model_;
  const FitOptions& options_;
  std::unique_ptr<Epochs> data_, validation_;
};

}  // namespace

History Model::fit(const Feed& x, const Feed& y, const FitOptions& options) const {
  auto [data, held_out] = array_epochs(
      *this, {x, y, options.sample_weight},
      {options.batch_size, true, options.shuffle, options.class_weight, options.validation_split});
  return Fit(*this, options, std::move(data), std::move(held_out)).run();
}

History Model::fit(const BatchSource& source, const FitOptions& options) const {
  require(options.validation_split == 0 && options.sample_weight.entries().empty(),
          "validation_split and sample_weight need arrays; a batch source gives its own weights");
  return Fit(*this, options, source_epochs(*this, source, true, options.class_weight), nullptr)
      .run();
}

void Model::stop_training() const { impl_of(*this).stop_requested = true; }

Logs Model::evaluate(const Feed& x, const Feed& y, const EvaluateOptions& options) const {
  const auto data = array_epochs(*this, {x, y, options.sample_weight}, {options.batch_size}).first;
  return evaluate_epoch(*this, *data, 0, options.verbose, options.routes);
}

Logs Model::evaluate(const BatchSource& source, const EvaluateOptions& options) const {
  require(options.sample_weight.entries().empty(), "a batch source gives its own sample weights");
  return evaluate_epoch(*this, *source_epochs(*this, source, false), 0, options.verbose,
                        options.routes);
}

}  // namespace switchyard
