#pragma once

#include <memory>
#include <string>
#include <switchyard/logs.hpp>

#include "core/dims.hpp"
#include "model/draws.hpp"

namespace switchyard::detail {

class Trainer;

// The batch that `fit` would take next.
struct Bookmark {
  int epoch = 0;
  Index batch = 0;
  // How the epoch was cut, if `batch` is not 0. A source has no count of batches.
  Index batch_size = 0;
  Index batches = 0;
};

// What a model keeps between the calls that train it, and what `fit` shares with its callbacks.
struct TrainingState {
  explicit TrainingState(std::uint64_t seed) : draws(seed) {}

  std::shared_ptr<Trainer> trainer;  // Null before compile.
  Draws draws;
  Bookmark bookmark;
  std::atomic<bool> stop_requested{false};
  bool is_validating = false;  // Whether the current fit has validation data.
  std::string refusal;         // What was not finite in fit's last step. Empty if it was applied.
  RouteCounts routes;          // Of fit's last epoch.
};

}  // namespace switchyard::detail
