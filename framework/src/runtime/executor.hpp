#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "runtime/body_log.hpp"
#include "runtime/usage.hpp"

namespace switchyard::detail {

class Measures;

struct RunOptions {
  std::uint64_t seed = 0;
  std::uint64_t step = 0;
  // The batch's size, and how the caller numbers its rows: `row_numbers`, or from `first_row`.
  Index rows = 1;
  Index first_row = 0;
  const Index* row_numbers = nullptr;
  double row_share = 1;  // Of a batch that several processes split.
  StreamMemory* stream = nullptr;
};

// Runs a plan's steps, for one caller at a time. Once warm, a run allocates nothing.
class Executor {
 public:
  Executor(std::shared_ptr<const Plan> plan, int threads);

  const Plan& plan() const { return *plan_; }
  Threads& threads() { return threads_; }
  // Takes enough memory for any route through inputs of at most `rows` rows, whose tensors have at
  // most the `largest` shapes.
  void reserve(Index rows, const Measures* largest = nullptr);
  // The most memory that was ever in use at once, and all that it holds.
  Index peak_bytes() const;
  Index held_bytes() const;

  // `data` has the parameter's dtype and stays valid while the results are read.
  void set_input(std::size_t i, const void* data, const Dims& shape) {
    Value& value = plan_->main.parameters.of(values_)[i];
    value.set_shape(shape);
    value.data = const_cast<void*>(data);
    value.present = true;
  }
  // Reads a variable from other memory than its own. Does nothing if the plan does not use it.
  void rebind(const Tensor& variable, void* data);
  void run(const RunOptions& options);
  // Valid until the next run.
  const Value& result(std::size_t i) const { return values_[plan_->main.results[i]]; }
  // The bodies that the last run entered, but for those in stretches; see BodyLog.
  std::span<const int> bodies_entered() const { return body_log_.bodies(); }

  // As `run`, and works out which values the forward results used. That is known before the other
  // steps run, so gradients can depend on it.
  const Effects& run_with_effects(const RunOptions& options);
  // After run_with_effects.
  bool was_used(const Tensor& variable) const { return usage_.was_used(plan_->slot_of(variable)); }

  // The rows that went each way through a nest since the counts were cleared.
  std::span<const WayCount> counts(std::size_t nest) const { return runners_[nest]->counts(); }
  void clear_route_counts();

 private:
  class Host;

  Frame begin_run(const RunOptions& options);
  void make_group_executors();
  void run_depth_first(const Frame& frame);
  bool run_in_groups(const Stretch& stretch, Index groups, const Frame& frame);
  void run_group(const Stretch& stretch, const std::vector<Value>& whole, Index first_row,
                 const Frame& frame);
  void run_steps(std::span<const Step> steps, const Frame& frame);
  bool run_step(const Step& step, bool may_do_next, const Frame& frame);
  bool update_shapes(const Step& step, Arena& arena);
  bool can_finish(const Step& product, const Step& next, Arena& arena);
  void run_finishing(Kernel& kernel, const Step& next);
  void infer_shapes(const Step& step, Arena& arena);
  void place_outputs(const Step& step, const Frame& frame);
  void release(Range releases) {
    for (const int slot : releases.of(plan_->releases)) release_value(values_[slot]);
  }

  std::shared_ptr<const Plan> plan_;
  Threads threads_;
  std::deque<Arena> arenas_;  // One for each lane that can run a body.
  std::vector<Value> values_;
  std::vector<Value*> operands_;
  std::vector<std::uint64_t> seen_versions_;  // For each step: the sum over its inputs.
  std::vector<std::unique_ptr<BodyRunner>> runners_;
  std::vector<std::unique_ptr<Executor>> group_executors_;  // For each lane, once a batch is cut.
  UsageSearch usage_;
  RunOptions options_;
  BodyLog body_log_{plan_->body_count};
};

}  // namespace switchyard::detail
