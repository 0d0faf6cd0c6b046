#pragma once
// Which values a run really used, and so which effects count; see ops/effects.hpp. Walking back
// from the results through the bodies that ran gives the same answer wherever the work was done.

#include "graph/bodies.hpp"
#include "runtime/plan.hpp"

namespace switchyard::detail {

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

class UsageSearch {
 public:
  // The lists are an Executor's: a value for each slot, and a runner for each nest.
  UsageSearch(const Plan& plan, const std::vector<Value>& values,
              const std::vector<std::unique_ptr<BodyRunner>>& runners);

  // Once the forward steps have run. The other members then describe that run.
  const Effects& search();
  bool was_used(int slot) const { return slot >= 0 && found_in_[slot] == search_; }
  // See RunContext::counted_losses.
  const std::uint8_t* counted_losses() const { return is_counted_.data(); }

 private:
  void use(int slot) { found_in_[slot] = search_; }
  void mark(std::span<const Step> steps);
  void mark_bodies(const Step& step);
  void note_effect(const Step& step);

  const Plan& plan_;
  const std::vector<Value>& values_;
  const std::vector<std::unique_ptr<BodyRunner>>& runners_;
  std::vector<std::uint64_t> found_in_;  // For each slot: the last search that found it used.
  std::uint64_t search_ = 1;
  std::vector<std::uint8_t> is_counted_;
  std::vector<int> counted_;
  Effects effects_;
};

}  // namespace switchyard::detail
