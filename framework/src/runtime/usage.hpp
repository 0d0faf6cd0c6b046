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
    Value value;
  };

  double added_loss = 0;
  std::vector<std::pair<std::string_view, double>> named_losses;  // Parts of that.
  std::vector<Update> updates;                                    // In the order that they ran.
};

// Applies the updates of states, and with `statistics` the others too.
void apply_updates(const Effects& effects, bool statistics);

// Slots hold only the last turn of a loop, so the forward steps leave a trail for the search.
class UsageSearch {
 public:
  // `values` are an Executor's, one for each slot.
  UsageSearch(const Plan& plan, const std::vector<Value>& values);

  void begin_trail();
  // After each such step. Different steps may call from different threads.
  void note_bodies(const Step& step, const BodyRun& run);
  void note_effect(const Step& step, std::uint64_t turn);

  // Once the forward steps have run. The other members then describe that run.
  const Effects& search();
  bool was_used(int slot) const { return slot >= 0 && used_at_[slot] >= search_began_; }
  // See RunContext::counted_losses.
  const std::vector<LossInTurn>& counted_losses() const { return counted_; }

 private:
  // It advances with each run of a body, which so forgets what the one before used.
  using Clock = std::uint64_t;

  struct NestRun {
    std::size_t bodies;
    Index turns;
    bool passes_some_by;
  };
  struct NestTrail {
    std::vector<NestRun> runs;
    std::vector<int> bodies;
  };
  struct EffectRun {
    Value value;
    std::uint64_t turn;
  };

  void use(int slot) { used_at_[slot] = now_; }
  void mark(std::span<const Step> steps, Clock since);
  void mark_bodies(const Step& step, bool is_used, Clock since);
  void mark_turns(const Step& step, int body, const NestRun& run, bool is_used, Clock since);
  void take_effect(const Step& step, bool is_used);

  const Plan& plan_;
  const std::vector<Value>& values_;
  std::vector<NestTrail> nest_trails_;
  std::vector<std::vector<EffectRun>> effect_trails_;
  bool has_trail_ = false;      // The search uses it up, unless the run throws first.
  std::vector<Clock> used_at_;  // For each slot.
  Clock now_ = 1, search_began_ = 1;
  std::vector<int> used_results_;
  std::vector<LossInTurn> counted_;
  Effects effects_;
};

}  // namespace switchyard::detail
