#include "training/epoch_runner.hpp"

#include "inference/routes.hpp"
#include "training/step.hpp"

namespace switchyard::detail {

EpochRunner::EpochRunner(ModelImpl& model, BatchStream& data, int epoch, Index first_batch,
                         bool training, Exchange& exchange)
    : model_(model),
      data_(data),
      training_(training),
      exchange_(exchange),
      batch_count_(data.begin_epoch(epoch, first_batch)),
      done_(first_batch) {}

bool EpochRunner::advance() {
  const bool stops = training_ && model_.training.stop_requested;
  const std::optional<Share> next = stops || is_exhausted_ ? std::nullopt : data_.share_of(done_);
  is_exhausted_ = !next;
  share_ = next.value_or(Share());
  const Cluster::Roll all =
      exchange_.call_roll({static_cast<double>(share_.rows.count), stops ? 1.0 : 0.0});
  total_rows_ = static_cast<Index>(all.rows);
  if (all.stopping > 0) model_.training.stop_requested = true;
  return total_rows_ > 0 && all.stopping == 0;
}

std::string EpochRunner::run() {
  if (trainer_ != model_.training.trainer) {
    trainer_ = model_.training.trainer;
    totals_ = {};  // Other losses and metrics do not add to these.
  }
  if (share_.examples != nullptr) count_routes_in(share_.examples->scorer());
  ++done_;
  return take_step(model_, share_, total_rows_, training_, exchange_, totals_);
}

void EpochRunner::count_routes_in(const std::shared_ptr<Scorer>& next) {
  if (counting_ == next) return;
  if (counting_) add_route_counts(counting_->executor(), routes_);
  counting_ = next;
  counting_->executor().clear_route_counts();
}

RouteCounts EpochRunner::routes() const {
  RouteCounts counts = routes_;
  if (counting_) add_route_counts(counting_->executor(), counts);
  return exchange_.routes_of_all(counts);
}

}  // namespace switchyard::detail
