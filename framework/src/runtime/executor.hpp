#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/kernel.hpp"
#include "runtime/plan.hpp"

namespace switchyard::detail {

struct RunOptions {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  // The batch's size, and how the caller numbers its rows: `row_numbers`, or from `first_row`.
  Index rows = 1;
  Index first_row = 0;
  const Index* row_numbers = nullptr;
  double row_share = 1;  // Of a batch that several processes split.
};

// What a run's used values asked for. See graph/effects.hpp.
struct Effects {
  struct Update {
    const Node* node;
    const Value* variable;
    const Value* value;
  };

  double added_loss = 0;
  std::vector<Update> updates;  // In the order of the steps.
};

// Applies the updates of states, and with `statistics` the others too.
void apply_updates(const Effects& effects, bool statistics);

// Runs a plan, for one caller at a time. Once warm, a run allocates nothing.
class Executor {
 public:
  Executor(std::shared_ptr<const Plan> plan, int threads);

  const Plan& plan() const { return *plan_; }
  Threads& threads() { return threads_; }
  void reserve(Index bytes);
  Index peak_bytes() const;

  // `data` has the parameter's dtype and stays valid while the results are read.
  void set_input(std::size_t i, const void* data, const Dims& shape) {
    Value& value = values_[plan_->main.parameters[i]];
    value.set_shape(shape);
    value.data = const_cast<void*>(data);
    value.present = true;
  }
  // Reads a variable from other memory than its own. Does nothing if the plan does not use it.
  void rebind(const Tensor& variable, void* data);
  void run(const RunOptions& options);
  // Valid until the next run.
  const Value& result(std::size_t i) const { return values_[plan_->main.results[i]]; }

  // As `run`, and works out which values the first `results` results used. That is known before the
  // steps of the other results run, so gradients can depend on it.
  const Effects& run_with_effects(const RunOptions& options, std::size_t results);
  // After run_with_effects.
  bool was_used(const Tensor& variable) const;

  // The rows that each branch of a switch has taken since the counts were cleared.
  const std::vector<Index>& rows_taken(std::size_t switch_index) const {
    return routes_[switch_index].totals;
  }
  void clear_route_counts();

 private:
  // The rows that a routine sees, as positions among those of the enclosing one.
  struct Frame : RunContext {
    Index rows = 1;
    const std::int32_t* positions = nullptr;
    const Frame* outer = nullptr;
  };

  // Where one switch sent the rows of the last run.
  struct Routes {
    std::vector<int> taken;                  // Branches, in ascending order.
    std::vector<std::int32_t> begin, count;  // For each branch: its part of `order`.
    std::vector<Index> totals;
    const std::int32_t* order = nullptr;
    Index rows = 0;
  };

  Frame begin_run(const RunOptions& options);
  void run_steps(std::span<const Step> steps, const Frame& frame);
  void run_step(const Step& step, const Frame& frame);
  void infer_shapes(const Step& step);
  void place_outputs(const Step& step, const Frame& frame);
  void release(const std::vector<int>& slots) {
    for (const int slot : slots) release_value(values_[slot]);
  }

  // In switches.cpp.
  void run_switch(const Step& step, const Frame& frame);
  void choose_branches(const Step& step, const Frame& frame);
  Index caller_row(Index row, const Frame& frame) const;
  void run_branches(const PlannedSwitch& planned, const Routes& routes, const Frame& frame);
  void run_branch(const PlannedSwitch& planned, const Routes& routes, int branch, Frame frame);
  void collect_results(const Step& step, const Routes& routes, const Frame& frame);
  void collect_gradients(const Step& step, const Routes& routes, const Frame& frame);

  // In usage.cpp.
  void find_effects(std::size_t results);
  void mark_used(const Routine& routine);

  std::shared_ptr<const Plan> plan_;
  Threads threads_;
  std::deque<Arena> arenas_;  // One for each thread.
  std::vector<Value> values_;
  std::vector<Value*> operands_;
  std::vector<std::uint64_t> seen_versions_;  // For each step: the sum over its inputs.
  std::vector<Routes> routes_;
  RunOptions options_;
  Effects effects_;
  std::vector<std::uint64_t> used_in_;  // For each slot: the last search that found it used.
  std::uint64_t search_ = 0;
};

}  // namespace switchyard::detail
