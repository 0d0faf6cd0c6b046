#pragma once

#include "feeding/batches.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {

// The caller's arrays, cut into batches and matched to the outputs that a model scores.
class Examples {
 public:
  // Throws unless the arrays fit. Without a `batch_size`, they are one batch. The model and the
  // feeds must outlive this.
  Examples(const Model& model, const Feed& x, const Feed& y, const Feed& sample_weight,
           std::optional<Index> batch_size, const Purpose& purpose);

  Batches& batches() { return batches_; }
  // For the model as it is now: a callback may have frozen layers or compiled again.
  const std::shared_ptr<Scorer>& scorer();

 private:
  void match_targets();

  const Model& model_;
  ModelImpl& impl_;
  const Feed& y_;
  const Feed& sample_weight_;
  Purpose purpose_;
  std::shared_ptr<Trainer> trainer_;  // Keeps the optimizer of `scorer_` alive.
  Batches batches_;
  std::shared_ptr<Scorer> scorer_;
};

// A process's part of one batch. It is loaded, and meets its scorer, only when its step runs.
struct Share {
  static Share of(Examples& examples, const BatchRows& rows) {
    return rows.count > 0 ? Share{&examples, rows} : Share{};
  }

  Examples* examples = nullptr;  // Null if the process has no rows of the batch.
  BatchRows rows{};
};

}  // namespace switchyard::detail
