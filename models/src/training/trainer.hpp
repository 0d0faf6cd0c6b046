#pragma once

#include <deque>

#include "training/penalties.hpp"
#include "training/scorer.hpp"

namespace switchyard::detail {

// A compiled model's options, and its scorers for the kinds of data that it has met.
class Trainer {
 public:
  explicit Trainer(CompileOptions given) : options(std::move(given)) {}

  // Throws if the options do not fit the model's outputs.
  const Objective& objective(ModelImpl& model);
  // Throws if it could not be loaded.
  OptimizerState& optimizer() const;
  std::shared_ptr<Scorer> scorer_for(const Model& model, const Signature& signature);

  const CompileOptions options;
  // Why a loaded model lacks its losses and metrics, or its optimizer. Empty if it has them.
  std::string objective_refusal, optimizer_refusal;
  // If a loaded model's outputs were a dict: their keys, which name their figures in the logs.
  std::vector<std::string> output_keys;
  bool has_warned_of_weights = false;
  bool has_warned_of_branches = false;
  bool has_warned_of_adapting = false;
  // Every step uses these again, so that none allocates.
  Outcome outcome;
  Penalties penalties;

 private:
  std::optional<Objective> objective_;
  std::uint64_t objective_revision_ = 0;
  std::deque<std::shared_ptr<Scorer>> scorers_;
};

// Throws before compile.
Trainer& trainer_of(const ModelImpl& model);

}  // namespace switchyard::detail
