// The loops of fit and evaluate.
#include <switchyard/callbacks.hpp>

#include "training/epoch_runner.hpp"
#include "training/progress.hpp"
#include "training/step.hpp"
#include "training/warnings.hpp"

namespace switchyard {
namespace {

using namespace detail;

Logs evaluate_epoch(const Model& model, BatchStream& data, int epoch,
                    const EvaluateOptions& options, Exchange& exchange, const Cluster* reporters) {
  EpochRunner runner(impl_of(model), data, epoch, 0, false, exchange);
  Progress progress(options.verbose, reporters, "Evaluation", runner.batch_count());
  while (runner.advance()) {
    runner.run();
    progress.update(runner.done(), runner.own_totals());
  }
  require(runner.done() > 0, "the source gave no batch to evaluate");
  if (options.routes != nullptr) *options.routes = runner.routes();
  Logs logs = runner.logs();
  progress.finish(runner.done(), logs);
  return logs;
}

class Fit {
 public:
  Fit(const Model& model, const FitOptions& options, Exchange& exchange,
      std::unique_ptr<BatchStream> data, std::unique_ptr<BatchStream> held_out)
      : handle_(model),
        model_(impl_of(model)),
        state_(model_.training),
        options_(options),
        exchange_(exchange),
        data_(std::move(data)),
        validation_(std::move(held_out)) {
    require(options.initial_epoch >= 0 && options.epochs >= 0,
            "epochs and initial_epoch cannot be negative");
    require(!options.resume || options.initial_epoch == 0,
            "give resume or initial_epoch, not both");
    require(options.validation_freq >= 1, "validation_freq must be at least 1, got {}",
            options.validation_freq);
    require(options.steps_per_epoch.value_or(1) >= 1, "steps_per_epoch must be at least 1, got {}",
            options.steps_per_epoch.value_or(1));
    require(std::ranges::count(options.callbacks, nullptr) == 0, "a callback is null");
    const bool has_arrays = !options.validation_data.x.entries().empty();
    require((validation_ ? 1 : 0) + (has_arrays ? 1 : 0) + (options.validation_source ? 1 : 0) <= 1,
            "give only one of validation_split, validation_data and validation_source");
    const StreamOptions validating{.batch_size = options.batch_size};
    if (has_arrays)
      validation_ = in_context("validation_data", [&] {
        return stream_arrays(model, options.validation_data, validating, exchange).first;
      });
    if (options.validation_source)
      validation_ = stream_source(model, options.validation_source, validating, exchange);
    exchange.share_state(model);
  }

  History run() {
    const Bookmark start = options_.resume ? state_.bookmark : Bookmark{options_.initial_epoch};
    state_.bookmark = start;
    state_.stop_requested = false;
    state_.is_validating = validation_ != nullptr;
    for (const auto& callback : options_.callbacks) callback->on_train_begin(handle_);
    if (is_reporter()) warn_of_unadapted_layers(trainer_of(model_), handle_);
    History history;
    for (int epoch = start.epoch; epoch < options_.epochs && !has_stopped(); ++epoch) {
      for (const auto& [name, value] : run_epoch(epoch, epoch == start.epoch ? start.batch : 0))
        history[name].push_back(value);
    }
    OptimizerState::of(handle_.optimizer()).adopt_averages();
    for (const auto& callback : options_.callbacks) callback->on_train_end(handle_);
    // Any process may go on to read the checkpoints that rank 0 has written.
    exchange_.call_roll({});
    return history;
  }

 private:
  bool is_reporter() const { return exchange_.rank() == 0; }

  // Whether training has been asked to stop, in this process or in any other.
  bool has_stopped() const {
    const bool stops =
        exchange_.call_roll({.stopping = state_.stop_requested ? 1.0 : 0.0}).stopping > 0;
    if (stops) state_.stop_requested = true;
    return stops;
  }

  Logs run_epoch(int epoch, Index first_batch) {
    for (const auto& callback : options_.callbacks) callback->on_epoch_begin(handle_, epoch);
    EpochRunner runner(model_, *data_, epoch, first_batch, true, exchange_);
    const Bookmark& mark = state_.bookmark;
    require(first_batch == 0 ||
                (mark.batch_size == options_.batch_size && mark.batches == runner.batch_count()),
            "training stopped within epoch {}, so resuming needs the same data and its batch size "
            "of {}",
            epoch + 1, mark.batch_size);
    Progress progress(options_.verbose, exchange_.cluster(),
                      fmt::format("Epoch {}/{}", epoch + 1, options_.epochs), runner.batch_count());
    while (runner.advance()) {
      run_batch(runner, epoch);
      progress.update(runner.done(), runner.own_totals());
    }
    require(runner.done() > 0 || state_.stop_requested, "the source gave no batch in epoch {}",
            epoch + 1);
    if (!state_.stop_requested) state_.bookmark = {epoch + 1};
    if (runner.done() == first_batch) return {};

    state_.routes = runner.routes();
    if (!state_.stop_requested && first_batch == 0 && is_reporter())
      warn_of_branches(trainer_of(model_), state_.routes);
    if (options_.routes != nullptr) *options_.routes = state_.routes;
    Logs logs = runner.logs();
    if (validation_ && (epoch + 1) % options_.validation_freq == 0) {
      for (const auto& [name, value] : evaluate_epoch(handle_, *validation_, epoch, {.verbose = 0},
                                                      exchange_, exchange_.cluster()))
        logs["val_" + name] = value;
    }
    progress.finish(runner.done(), logs);
    for (const auto& callback : options_.callbacks) callback->on_epoch_end(handle_, epoch, logs);
    return logs;
  }

  void run_batch(EpochRunner& runner, int epoch) {
    const Index batch = runner.done();
    for (const auto& callback : options_.callbacks) callback->on_train_batch_begin(handle_, batch);
    if (const Scorer* scorer = runner.scorer(); scorer != nullptr && is_reporter())
      warn_of_weights(trainer_of(model_), *scorer);
    const std::string refusal = runner.run();
    state_.refusal = refusal;
    if (refusal.empty()) {
      state_.bookmark =
          runner.done() == runner.batch_count()
              ? Bookmark{epoch + 1}
              : Bookmark{epoch, runner.done(), options_.batch_size, runner.batch_count()};
    }
    if (!options_.callbacks.empty()) {
      const Logs logs = runner.logs();
      for (const auto& callback : options_.callbacks)
        callback->on_train_batch_end(handle_, batch, logs);
    }
    // A callback such as TerminateOnNaN may choose to end quietly.
    if (!refusal.empty() && !has_stopped())
      fail_step(refusal, fmt::format("in batch {} of epoch {}", batch + 1, epoch + 1));
  }

  const Model& handle_;
  ModelImpl& model_;
  TrainingState& state_;
  const FitOptions& options_;
  Exchange& exchange_;
  std::unique_ptr<BatchStream> data_, validation_;
};

StreamOptions training_options(const FitOptions& options) {
  return {options.batch_size,       true,
          options.shuffle,          options.class_weight,
          options.validation_split, options.steps_per_epoch};
}

// Runs `fit` together with the processes of the MpiSession, if there is one.
History with_exchange(const std::function<History(Exchange&)>& fit) {
  const std::unique_ptr<Exchange> exchange = make_exchange(Cluster::current);
  try {
    return fit(*exchange);
  } catch (const std::exception& error) {
    exchange->abandon(error.what());
    throw;
  }
}

}  // namespace

History Model::fit(const Feed& x, const Feed& y, const FitOptions& options) const {
  return with_exchange([&](Exchange& exchange) {
    auto [data, held_out] =
        stream_arrays(*this, {x, y, options.sample_weight}, training_options(options), exchange);
    return Fit(*this, options, exchange, std::move(data), std::move(held_out)).run();
  });
}

History Model::fit(const BatchSource& source, const FitOptions& options) const {
  return with_exchange([&](Exchange& exchange) {
    require(options.validation_split == 0 && options.sample_weight.entries().empty(),
            "validation_split and sample_weight need arrays; a batch source gives its own weights");
    auto data = stream_source(*this, source, training_options(options), exchange);
    return Fit(*this, options, exchange, std::move(data), nullptr).run();
  });
}

void Model::stop_training() const { impl_of(*this).training.stop_requested = true; }

// Each process evaluates by itself, but only rank 0 reports.
Logs Model::evaluate(const Feed& x, const Feed& y, const EvaluateOptions& options) const {
  Exchange alone;
  const auto data =
      stream_arrays(*this, {x, y, options.sample_weight}, {options.batch_size}, alone).first;
  return evaluate_epoch(*this, *data, 0, options, alone, Cluster::current);
}

Logs Model::evaluate(const BatchSource& source, const EvaluateOptions& options) const {
  require(options.sample_weight.entries().empty(), "a batch source gives its own sample weights");
  Exchange alone;
  return evaluate_epoch(*this, *stream_source(*this, source, {}, alone), 0, options, alone,
                        Cluster::current);
}

}  // namespace switchyard
