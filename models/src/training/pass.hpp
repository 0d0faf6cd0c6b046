#pragma once

#include "distributed/exchange.hpp"
#include "training/epochs.hpp"

namespace switchyard::detail {

// One pass over the data, to train or to evaluate, alone or together with other processes.
class Pass {
 public:
  // `exchange` is null for a process that works alone.
  Pass(ModelImpl& model, Epochs& data, int epoch, Index first_batch, bool training,
       Exchange* exchange);

  // 0 if it is not known.
  Index batch_count() const { return batch_count_; }
  Index done() const { return done_; }
  const Totals& own_totals() const { return totals_; }

  // Loads the next batch. False after the last, or once training has been asked to stop.
  bool load();
  // Loads it again if the model has been frozen, compiled or run on other data since.
  void refresh();
  // Null if this process has no rows of the batch.
  BatchStep* step() const { return loaded_ ? loaded_->step.get() : nullptr; }
  // Runs the batch and returns its loss. A training step is applied only if that is finite.
  double run();

  // Over all processes.
  Logs logs() const;
  RouteCounts routes() const;

 private:
  void note_loaded();

  ModelImpl& model_;
  Epochs& data_;
  bool training_;
  Exchange* exchange_;
  Index batch_count_;
  Index done_;
  Index total_rows_ = 0;
  bool is_exhausted_ = false;
  std::optional<Epochs::Loaded> loaded_;
  Totals totals_;
  std::shared_ptr<BatchStep> counting_;  // Its routes are not in `routes_` yet.
  RouteCounts routes_;
  // As they were when the batch was loaded.
  std::shared_ptr<Trainer> trainer_;
  std::uint64_t version_ = 0, preparations_ = 0;
};

// Whether training has been asked to stop, in this process or in any other.
bool agree_on_stopping(ModelImpl& model, const Exchange* exchange);

}  // namespace switchyard::detail
