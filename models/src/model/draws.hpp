#pragma once
// Where each kind of run gets its random numbers. Each has a stream of its own, so that evaluating
// or serving a model never changes how it trains.

#include <atomic>

#include "core/random.hpp"

namespace switchyard::detail {

// What the random ops of one run depend on. An op with a seed of its own reads only `step`.
struct Draw {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
};

class Draws {
 public:
  explicit Draws(std::uint64_t first_seed) : seed(first_seed), next_predictor_(first_seed) {}

  void reseed(std::uint64_t given) {
    seed = mix(given, 0);
    extra_runs = 0;
    evaluations_ = 0;
    next_predictor_ = seed;
  }

  Draw for_training(int rank) const { return {seed + rank, steps}; }
  void count_training_step() {
    ++steps;
    evaluations_ = 0;
  }
  // For an epoch whose first `batches_done` were the last training steps.
  std::uint64_t for_shuffling(std::uint64_t batches_done) const {
    return mix(~seed, steps - batches_done);
  }
  Draw next_for_evaluation(int rank) {
    return {seed, mix(mix(mix(steps, 0), evaluations_++), rank)};
  }
  // For predict, and for a user's own loop, in which the model counts no steps.
  Draw next_for_extra_run() { return {seed, ~extra_runs.fetch_add(1, std::memory_order_relaxed)}; }
  std::uint64_t next_predictor_seed() { return mix(next_predictor_++, 1); }

  // Saving these resumes training exactly.
  std::uint64_t seed;
  std::uint64_t steps = 0;
  std::atomic<std::uint64_t> extra_runs{0};
  // Whether the model began in a version 1 file. No conditional moved into a per-row branch then.
  bool began_in_format_1 = false;

 private:
  // Since the last training step, so that a resumed fit validates alike without saving this.
  std::uint64_t evaluations_ = 0;
  // Not saved, so that two models from one file give different Predictors.
  std::atomic<std::uint64_t> next_predictor_;
};

}  // namespace switchyard::detail
