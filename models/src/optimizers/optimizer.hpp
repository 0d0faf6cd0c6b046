#pragma once

#include <span>
#include <unordered_map>

#include "core/memory.hpp"
#include "optimizers/gradient_check.hpp"
#include "optimizers/rule.hpp"

namespace switchyard::detail {

class OptimizerState {
 public:
  explicit OptimizerState(OptimizerSettings given) : settings(std::move(given)) {}
  static OptimizerState& of(const Optimizer& optimizer) { return *optimizer.state_; }
  static Optimizer wrap(std::shared_ptr<OptimizerState> state) {
    return Optimizer(std::move(state));
  }

  // The entry stays where it is. Its arrays are made by allocate_slots, or by the first update.
  WeightSlots& slots_for(const Variable& variable);
  void allocate_slots(WeightSlots& entry) const;
  // Once an entry has been filled from a file or another process.
  void note_restored(WeightSlots& entry);

  // Updates every weight, or changes nothing and returns which gradient it cannot apply.
  [[nodiscard]] std::string try_apply(std::span<const WeightGradient> gradients, Threads& threads);
  // With use_ema, sets the weights to their averages, as Keras does at the end of fit.
  void adopt_averages();
  Index iterations() const { return calls / settings.gradient_accumulation_steps.value_or(1); }
  // Of the next call.
  double learning_rate() const {
    return settings.learning_rate(settings.waits_for_updates ? iterations() : calls);
  }

  OptimizerSettings settings;
  Index calls = 0;  // Of try_apply, that succeeded.

 private:
  struct Job {
    Index end() const { return first + round_up(update.count, cache_line); }

    WeightGradient gradient;
    Update update;
    Index first;  // Among the elements of all jobs.
  };

  GradientLimit limit_at(double rate) const;
  bool accumulate(std::span<const WeightGradient> gradients);
  void mark_accumulated(WeightSlots& entry);
  void add_accumulated_jobs(double rate);
  void add_job(const WeightGradient& gradient, double rate);
  void clip_by_norm();
  void update_range(Index begin, Index end, bool tuned, Threads& lane) const;
  void update_whole_weights(bool tuned, Threads& threads) const;
  // What follows every call, also one that only accumulates.
  void finish_call(const WeightGradient& gradient, bool was_updated) const;
  // For a whole weight, or one row of a table, that had `earlier_steps` updates before this call.
  void average_and_constrain(const Weight& weight, Array& value, Array& average,
                             Index earlier_steps) const;

  std::unordered_map<const Weight*, WeightSlots> slots_;
  std::vector<WeightSlots*> entries_;     // In the order of first use.
  std::vector<std::size_t> accumulated_;  // The entries that may hold a sum, by position.
  std::vector<Job> jobs_;
};

}  // namespace switchyard::detail
