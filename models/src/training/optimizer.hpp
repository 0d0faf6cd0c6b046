#pragma once

#include <span>
#include <switchyard/optimizers.hpp>
#include <unordered_map>

#include "graph/leaves.hpp"
#include "kernels/threads.hpp"
#include "kernels/update.hpp"

namespace switchyard::detail {

// Every option that an optimizer may have.
struct OptimizerSettings {
  std::string class_name{};
  UpdateRule rule = UpdateRule::sgd;
  LearningRate learning_rate = 0.001;
  double momentum = 0;      // Or beta_1.
  double square_decay = 0;  // rho or beta_2.
  double epsilon = 1e-7;
  double initial_accumulator_value = 0;
  bool variant = false;  // nesterov, amsgrad or centered.
  std::optional<double> weight_decay{}, clipnorm{}, clipvalue{}, global_clipnorm{};
  bool use_ema = false;
  double ema_momentum = 0.99;
  std::optional<Index> ema_overwrite_frequency{}, gradient_accumulation_steps{};

  // Which of UpdateSpan's slots the rule uses.
  std::array<bool, 3> used_slots() const;
  // Whether a gradient is read more than once, so that it cannot stay in factors.
  bool needs_whole_gradients() const {
    return clipnorm || global_clipnorm || gradient_accumulation_steps;
  }
};

// What an optimizer keeps for one weight. Arrays that are not in use are empty.
struct WeightSlots {
  Variable variable;
  Weight* weight = nullptr;
  Index steps = 0;  // Updates of this weight.
  bool is_allocated = false;
  std::array<Array, 3> slots{};
  Array average{};      // With use_ema.
  Array accumulated{};  // With gradient_accumulation_steps.
  bool has_accumulated = false;
};

struct WeightGradient {
  WeightSlots* slots;
  const void* values;     // In the weight's dtype.
  Index factor_rows = 0;  // Not 0 if the values are factors; see kernels/factored.hpp.
};

class OptimizerState {
 public:
  explicit OptimizerState(OptimizerSettings given) : settings(std::move(given)) {}
  static OptimizerState& of(const Optimizer& optimizer) { return *optimizer.state_; }
  static void reset(Optimizer& optimizer, OptimizerSettings settings);

  // The entry stays where it is. Its arrays are made by allocate_slots, or by the first update.
  WeightSlots& slots_for(const Variable& variable);
  void allocate_slots(WeightSlots& entry) const;

  // Either throws before any change, or updates every weight.
  void apply(std::span<const WeightGradient> gradients, Threads& threads, bool tuned);
  // With use_ema, sets the weights to their averages, as Keras does at the end of fit.
  void adopt_averages();
  Index iterations() const { return calls / settings.gradient_accumulation_steps.value_or(1); }

  OptimizerSettings settings;
  Index calls = 0;  // Of apply.

 private:
  struct Job {
    WeightSlots* entry;
    UpdateSpan span;
    UpdateSettings settings;
    Index first;  // Among the elements of all jobs.
    Index factor_rows = 0;
  };

  bool accumulate(std::span<const WeightGradient> gradients);
  void clip_by_norm();
  void update_range(Index begin, Index end, bool tuned, Threads& lane) const;
  void finish_update(WeightSlots& entry) const;

  std::unordered_map<const Weight*, WeightSlots> slots_;
  std::vector<WeightSlots*> entries_;  // In the order of first use.
  std::vector<Job> jobs_;
};

}  // namespace switchyard::detail
