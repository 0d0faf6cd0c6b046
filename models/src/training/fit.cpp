// The loops of fit and evaluate.
#include <cmath>
#include <iostream>
#include <switchyard/callbacks.hpp>

#include "training/pass.hpp"
#include "training/progress.hpp"

namespace switchyard {
namespace {

using namespace detail;

void warn(const std::string& what, std::vector<std::string> names, const char* advice) {
  constexpr std::size_t most_named = 8;
  if (const std::size_t count = names.size(); count > most_named) {
    names.resize(most_named);
    names.push_back(fmt::format("and {} more", count - most_named));
  }
  if (is_chief()) std::clog << fmt::format("warning: {}: {}. {}\n", what, join(names), advice);
}

void warn_of_weights(Trainer& trainer, const BatchStep& step) {
  if (step.has_trainable_weights() && step.unreachable_weights().empty()) return;
  if (std::exchange(trainer.has_warned_of_weights, true)) return;
  if (!step.has_trainable_weights() && is_chief())
    std::clog << "warning: the model has no trainable weights\n";
  std::vector<std::string> names;
  for (const Variable& weight : step.unreachable_weights()) names.push_back(weight.name());
  if (names.empty()) return;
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

Logs evaluate_epoch(const Model& model, Epochs& data, int epoch, const EvaluateOptions& options,
                    Exchange* exchange = nullptr) {
  Pass pass(impl_of(model), data, epoch, 0, false, exchange);
  Progress progress(options.verbose, "Evaluation", pass.batch_count());
  while (pass.load()) {
    pass.run();
    progress.update(pass.done(), pass.own_totals());
  }
  require(pass.done() > 0, "the source gave no batch to evaluate");
  if (options.routes != nullptr) *options.routes = pass.routes();
  Logs logs = pass.logs();
  progress.finish(pass.done(), logs);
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
    require(!options.resume || options.initial_epoch == 0,
            "give resume or initial_epoch, not both");
    require(options.validation_freq >= 1, "validation_freq must be at least 1, got {}",
            options.validation_freq);
    require(std::ranges::count(options.callbacks, nullptr) == 0, "a callback is null");
    const bool has_arrays = !options.validation_data.x.entries().empty();
    require((validation_ ? 1 : 0) + (has_arrays ? 1 : 0) + (options.validation_source ? 1 : 0) <= 1,
            "give only one of validation_split, validation_data and validation_source");
    Cluster* cluster = Cluster::current;
    const EpochOptions validating{.batch_size = options.batch_size,
                                  .is_shared = cluster != nullptr};
    if (has_arrays)
      validation_ = in_context("validation_data", [&] {
        return array_epochs(model, options.validation_data, validating).first;
      });
    if (options.validation_source)
      validation_ = source_epochs(model, options.validation_source, validating);
    if (cluster != nullptr) exchange_ = std::make_unique<Exchange>(*cluster, model);
  }

  History run() {
    const Bookmark start = options_.resume ? model_.bookmark : Bookmark{options_.initial_epoch};
    model_.bookmark = start;
    model_.stop_requested = false;
    model_.is_validating = validation_ != nullptr;
    for (const auto& callback : options_.callbacks) callback->on_train_begin(handle_);
    History history;
    for (int epoch = start.epoch; epoch < options_.epochs && !has_stopped(); ++epoch) {
      for (const auto& [name, value] : run_epoch(epoch, epoch == start.epoch ? start.batch : 0))
        history[name].push_back(value);
    }
    OptimizerState::of(handle_.optimizer()).adopt_averages();
    for (const auto& callback : options_.callbacks) callback->on_train_end(handle_);
    // Any process may go on to read the checkpoints that rank 0 has written.
    if (exchange_) Cluster::current.load()->call_roll({});
    return history;
  }

 private:
  bool has_stopped() const { return agree_on_stopping(model_, exchange_.get()); }

  Logs run_epoch(int epoch, Index first_batch) {
    for (const auto& callback : options_.callbacks) callback->on_epoch_begin(handle_, epoch);
    Pass pass(model_, *data_, epoch, first_batch, true, exchange_.get());
    const Bookmark& mark = model_.bookmark;
    require(first_batch == 0 ||
                (mark.batch_size == options_.batch_size && mark.batches == pass.batch_count()),
            "training stopped within epoch {}, so resuming needs the same data and its batch size "
            "of {}",
            epoch + 1, mark.batch_size);
    Progress progress(options_.verbose, fmt::format("Epoch {}/{}", epoch + 1, options_.epochs),
                      pass.batch_count());
    while (pass.load()) {
      run_batch(pass, epoch);
      progress.update(pass.done(), pass.own_totals());
    }
    require(pass.done() > 0 || model_.stop_requested, "the source gave no batch in epoch {}",
            epoch + 1);
    if (!model_.stop_requested) model_.bookmark = {epoch + 1};
    if (pass.done() == first_batch) return {};

    const RouteCounts routes = pass.routes();
    if (!model_.stop_requested && first_batch == 0) warn_of_branches(model_.trainer(), routes);
    if (options_.routes != nullptr) *options_.routes = routes;
    Logs logs = pass.logs();
    if (validation_ && (epoch + 1) % options_.validation_freq == 0) {
      for (const auto& [name, value] :
           evaluate_epoch(handle_, *validation_, epoch, {.verbose = 0}, exchange_.get()))
        logs["val_" + name] = value;
    }
    progress.finish(pass.done(), logs);
    for (const auto& callback : options_.callbacks) callback->on_epoch_end(handle_, epoch, logs);
    return logs;
  }

  void run_batch(Pass& pass, int epoch) {
    const Index batch = pass.done();
    for (const auto& callback : options_.callbacks) callback->on_train_batch_begin(handle_, batch);
    pass.refresh();
    if (pass.step() != nullptr) warn_of_weights(model_.trainer(), *pass.step());
    const double loss = pass.run();
    if (std::isfinite(loss)) {
      model_.bookmark = pass.done() == pass.batch_count()
                            ? Bookmark{epoch + 1}
                            : Bookmark{epoch, pass.done(), options_.batch_size, pass.batch_count()};
    }
    if (!options_.callbacks.empty()) {
      const Logs logs = pass.logs();
      for (const auto& callback : options_.callbacks)
        callback->on_train_batch_end(handle_, batch, logs);
    }
    // A callback such as TerminateOnNaN may choose to end quietly.
    if (!std::isfinite(loss) && !has_stopped())
      refuse_loss(loss, fmt::format("in batch {} of epoch {}", batch + 1, epoch + 1));
  }

  const Model& handle_;
  ModelImpl& model_;
  const FitOptions& options_;
  std::unique_ptr<Epochs> data_, validation_;
  std::unique_ptr<Exchange> exchange_;
};

EpochOptions training_options(const FitOptions& options) {
  return {options.batch_size,          true,
          Cluster::current != nullptr, options.shuffle,
          options.class_weight,        options.validation_split};
}

// The other processes would wait for ever for one that left with an exception.
History ending_the_job_on_error(const std::function<History()>& fit) {
  try {
    return fit();
  } catch (const std::exception& error) {
    if (Cluster* cluster = Cluster::current) cluster->abort(error.what());
    throw;
  }
}

}  // namespace

History Model::fit(const Feed& x, const Feed& y, const FitOptions& options) const {
  return ending_the_job_on_error([&] {
    auto [data, held_out] =
        array_epochs(*this, {x, y, options.sample_weight}, training_options(options));
    return Fit(*this, options, std::move(data), std::move(held_out)).run();
  });
}

History Model::fit(const BatchSource& source, const FitOptions& options) const {
  return ending_the_job_on_error([&] {
    require(options.validation_split == 0 && options.sample_weight.entries().empty(),
            "validation_split and sample_weight need arrays; a batch source gives its own weights");
    return Fit(*this, options, source_epochs(*this, source, training_options(options)), nullptr)
        .run();
  });
}

void Model::stop_training() const { impl_of(*this).stop_requested = true; }

Logs Model::evaluate(const Feed& x, const Feed& y, const EvaluateOptions& options) const {
  return evaluate_epoch(
      *this, *array_epochs(*this, {x, y, options.sample_weight}, {options.batch_size}).first, 0,
      options);
}

Logs Model::evaluate(const BatchSource& source, const EvaluateOptions& options) const {
  require(options.sample_weight.entries().empty(), "a batch source gives its own sample weights");
  return evaluate_epoch(*this, *source_epochs(*this, source, {}), 0, options);
}

}  // namespace switchyard
