#pragma once

#include <deque>

#include "feeding/batches.hpp"
#include "training/step.hpp"

namespace switchyard::detail {

// A compiled model's options, and its steps for the kinds of data that it has met.
class Trainer {
 public:
  using Reader = BatchStep::Signature::Reader;

  // Data cut into batches, with the step that takes them.
  struct Prepared {
    Batches batches;
    std::shared_ptr<BatchStep> step;
  };

  explicit Trainer(CompileOptions given) : options(std::move(given)) {}

  // Throws if the options do not fit the model's outputs.
  const Objective& objective(const ModelGraph& graph);
  // Without a `batch_size`, the arrays are one batch. They must outlive the result.
  Prepared prepare(const Model& model, const Feed& x, const Feed& y, const Feed& sample_weight,
                   std::optional<Index> batch_size, bool training,
                   Reader reader = Reader::optimizer);
  // Applies a step that has run: the optimizer, the statistics and the step count.
  void commit(ModelImpl& model, BatchStep& step) const;

  const CompileOptions options;
  // Why a loaded model lacks its losses and metrics, or its optimizer. Empty if it has them.
  std::string objective_refusal, optimizer_refusal;
  bool has_warned_of_weights = false;
  bool has_warned_of_branches = false;
  std::uint64_t preparations = 0;  // Each may lead to other inputs in a step's executor.

 private:
  std::shared_ptr<BatchStep> step_for(const Model& model, const BatchStep::Signature& signature);

  std::optional<Objective> objective_;
  std::vector<Dims> output_shapes_;
  std::deque<std::shared_ptr<BatchStep>> steps_;
  std::uint64_t version_ = 0;
};

// Runs a loaded batch with the random draws of the model's next step.
void run_step(const ModelImpl& model, BatchStep& step, RunOptions options);
// Throws the error for a loss that is not finite.
[[noreturn]] void refuse_loss(double loss, std::string_view place);

}  // namespace switchyard::detail
