#pragma once

#include "runtime/executor.hpp"
#include "training/objective.hpp"
#include "training/optimizer.hpp"

namespace switchyard::detail {

// The planned graph that scores a batch, and in training also differentiates it.
class BatchStep {
 public:
  // What a plan is made for. Parameters are the model's inputs, the targets and then the sample
  // weights that are given.
  struct Signature {
    // Who takes the gradients. Other processes also hold the rest of each batch.
    enum class Reader : std::uint8_t { optimizer, caller, processes };

    struct Column {
      DType dtype;
      Dims shape;
      bool operator==(const Column& other) const = default;
    };

    bool training = false;
    Reader reader = Reader::optimizer;
    int threads = 1;
    std::vector<Column> targets{};
    std::vector<std::optional<Column>> weights{};  // For each target.
    bool operator==(const Signature& other) const = default;
  };

  BatchStep(const Model& model, const Objective& objective, OptimizerState& optimizer,
            Signature signature);

  const Signature& signature() const { return signature_; }
  Executor& executor() { return *executor_; }
  bool has_trainable_weights() const { return !trained_.empty() || !unreachable_.empty(); }
  // Trainable weights that no route gives a gradient.
  const std::vector<Variable>& unreachable_weights() const { return unreachable_; }

  // Runs the loaded batch. Changes no weight or statistic.
  void run(const RunOptions& options) {
    run_graph(options);
    finish(options.rows, options.rows, [](const Weight&) { return 1.0; });
  }
  // Its two halves, between which processes agree on who uses which weight. `share` is this
  // process's part of a weight's penalty.
  void run_graph(const RunOptions& options);
  void visit_weights(
      const std::function<void(const Weight&, bool has_gradient, bool has_penalty)>& visit) const;
  void finish(Index own_rows, Index total_rows, const std::function<double(const Weight&)>& share);

  // These describe the last run.
  double loss() const { return loss_; }
  void add_to(Totals& totals) const { totals.add(figures_, sums_); }
  // The gradients that are present, with those of the penalties.
  std::span<const WeightGradient> gradients() const { return gradients_; }
  const Effects& effects() const { return effects_ != nullptr ? *effects_ : no_effects_; }

 private:
  struct Trained {
    WeightSlots* slots;
    int result;  // Of its gradient; -1 if it has none.
    Array penalty_gradient{};
  };

  // In scoring.cpp.
  Function scoring_graph(const ModelGraph& graph, const Objective& objective);
  WeightGradient gradient_of(const Trained& trained) const;
  bool is_penalized(const Trained& trained) const;
  double add_penalty(Trained& trained, const void*& gradient, double share);

  Signature signature_;
  std::unique_ptr<Executor> executor_;
  std::shared_ptr<const std::vector<Totals::Figure>> figures_;
  std::size_t head_losses_ = 0;  // Results after the total loss: these, then the metrics' sums.
  std::size_t sum_results_ = 0;
  std::size_t forward_results_ = 0;
  std::vector<Trained> trained_;
  std::vector<Variable> unreachable_;
  bool has_effects_ = false;
  Index reserved_rows_ = 0;

  double loss_ = 0;
  std::vector<double> sums_;
  std::vector<WeightGradient> gradients_;
  const Effects* effects_ = nullptr;
  Effects no_effects_;
};

}  // namespace switchyard::detail
