#include "training/pass.hpp"

#include <cmath>

#include "graph/leaves.hpp"
#include "inference/routes.hpp"

namespace switchyard::detail {

Pass::Pass(ModelImpl& model, Epochs& data, int epoch, Index first_batch, bool training,
           Exchange* exchange)
    : model_(model),
      data_(data),
      training_(training),
      exchange_(exchange),
      batch_count_(data.begin(epoch, first_batch)),
      done_(first_batch) {}

bool Pass::load() {
  bool stops = training_ && model_.stop_requested;
  loaded_ = stops || is_exhausted_ ? std::nullopt : data_.load(done_);
  is_exhausted_ = !loaded_;
  total_rows_ = loaded_ ? loaded_->options.rows : 0;
  if (total_rows_ == 0 && exchange_ != nullptr) loaded_.reset();
  if (loaded_) note_loaded();
  if (exchange_ == nullptr) return loaded_.has_value();

  const Cluster::Roll all =
      Cluster::current.load()->call_roll({static_cast<double>(total_rows_), stops ? 1.0 : 0.0});
  total_rows_ = static_cast<Index>(all.rows);
  stops = all.stopping > 0;
  if (stops) model_.stop_requested = true;
  return total_rows_ > 0 && !stops;
}

void Pass::refresh() {
  if (!loaded_ || (trainer_ == model_.compiled && preparations_ == trainer_->preparations &&
                   version_ == trainable_version()))
    return;
  loaded_ = data_.reload(done_);
  note_loaded();
}

void Pass::note_loaded() {
  if (trainer_ != model_.compiled) {
    trainer_ = model_.compiled;
    totals_ = {};  // Other losses and metrics do not add to these.
  }
  version_ = trainable_version();
  preparations_ = trainer_->preparations;
  if (counting_ == loaded_->step) return;
  if (counting_) add_route_counts(counting_->executor(), routes_);
  counting_ = loaded_->step;
  counting_->executor().clear_route_counts();
}

double Pass::run() {
  if (exchange_ == nullptr) run_step(model_, *step(), loaded_->options);
  const double loss = exchange_ == nullptr
                          ? step()->loss()
                          : exchange_->run(step(), loaded_ ? loaded_->options : RunOptions(),
                                           total_rows_, training_);
  if (loaded_) step()->add_to(totals_);
  ++done_;
  if (training_ && !std::isfinite(loss)) return loss;
  exchange_ == nullptr ? model_.trainer().commit(model_, *step())
                       : exchange_->commit(step(), training_);
  return loss;
}

Logs Pass::logs() const {
  return exchange_ == nullptr ? totals_.logs() : exchange_->logs_of_all(totals_);
}

RouteCounts Pass::routes() const {
  RouteCounts counts = routes_;
  if (counting_) add_route_counts(counting_->executor(), counts);
  return exchange_ == nullptr ? counts : exchange_->routes_of_all(counts);
}

bool agree_on_stopping(ModelImpl& model, const Exchange* exchange) {
  if (exchange == nullptr) return model.stop_requested;
  const bool stops =
      Cluster::current.load()->call_roll({.stopping = model.stop_requested ? 1.0 : 0.0}).stopping >
      0;
  if (stops) model.stop_requested = true;
  return stops;
}

}  // namespace switchyard::detail
