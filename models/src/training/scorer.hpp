#pragma once

#include "feeding/loaded_batch.hpp"
#include "training/outcome.hpp"
#include "training/scoring_graph.hpp"
#include "training/update_order.hpp"
#include "training/weights_read.hpp"

namespace switchyard::detail {

// Runs batches of one signature through a model and its objective, and changes neither.
class Scorer {
 public:
  Scorer(const Model& model, const Objective& objective, OptimizerState& optimizer,
         Signature signature);

  const Signature& signature() const { return signature_; }
  // False once the model has changed in a way that needs another plan.
  bool is_current() { return premises_.hold(); }
  const std::shared_ptr<const ScoreLayout>& layout() const { return layout_; }
  Executor& executor() { return *executor_; }
  bool has_trainable_weights() const { return !trained_.empty() || !unreachable_.empty(); }
  // Trainable weights that no route gives a gradient.
  const std::vector<Variable>& unreachable_weights() const { return unreachable_; }

  // Fills an empty `outcome`, without the penalties. It is valid until the next run.
  void run(const LoadedBatch& batch, const Draw& draw, Outcome& outcome);

 private:
  struct Trained {
    WeightSlots* slots;
    PlannedGradient gradient;
    bool has_penalty;
    RowSums rows{};  // For a sparse table.
  };

  WeightGradient read_gradient(Trained& trained) const;

  Signature signature_;
  PlanPremises premises_;
  std::shared_ptr<const ScoreLayout> layout_;
  std::unique_ptr<Executor> executor_;
  std::vector<Trained> trained_;
  WeightsRead weights_read_;  // Among those.
  std::vector<Variable> unreachable_;
  UpdateOrder update_order_;
  bool has_effects_ = false;  // Penalties count: they too depend on what a run used.
  Index reserved_rows_ = 0;
};

}  // namespace switchyard::detail
