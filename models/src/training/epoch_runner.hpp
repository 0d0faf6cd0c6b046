#pragma once

#include "training/batch_stream.hpp"

namespace switchyard::detail {

// Takes the steps of one epoch, to train or to evaluate, and keeps their logs and route counts.
class EpochRunner {
 public:
  EpochRunner(ModelImpl& model, BatchStream& data, int epoch, Index first_batch, bool training,
              Exchange& exchange);

  // 0 if it is not known.
  Index batch_count() const { return batch_count_; }
  Index done() const { return done_; }
  const Totals& own_totals() const { return totals_; }

  // Moves to the next batch. False after the last, or once training has been asked to stop.
  bool advance();
  // The one that would run that batch. Null if this process has no rows of it.
  const Scorer* scorer() const {
    return share_.examples != nullptr ? share_.examples->scorer().get() : nullptr;
  }
  // Takes its step, and returns the refusal, if any, as take_step does.
  std::string run();

  // Over all processes.
  Logs logs() const { return exchange_.logs_of_all(totals_); }
  RouteCounts routes() const;

 private:
  void count_routes_in(const std::shared_ptr<Scorer>& next);

  ModelImpl& model_;
  BatchStream& data_;
  bool training_;
  Exchange& exchange_;
  Index batch_count_;
  Index done_;
  bool is_exhausted_ = false;
  Share share_;
  Index total_rows_ = 0;
  Totals totals_;
  std::shared_ptr<Trainer> trainer_;  // Whose figures `totals_` has.
  std::shared_ptr<Scorer> counting_;  // Its routes are not in `routes_` yet.
  RouteCounts routes_;
};

}  // namespace switchyard::detail
