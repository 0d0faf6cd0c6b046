#pragma once

#include <memory>
#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

struct LaneScratch;

// The one way to run in parallel. A result may depend on how work is cut into tasks, but must not
// depend on which lane runs a task.
class Threads {
 public:
  // In floating-point operations; moving a float through the cache counts as about 16. Below this,
  // waking another thread costs more than it saves.
  static constexpr Index least_shared_work = 1'000'000;

  explicit Threads(int count);
  ~Threads();
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  // The calling thread alone. Everyone shares it, so it has no scratch and runs no tuned product.
  static Threads& serial();
  // One lane alone, with its scratch, for the work inside a task: calls do not nest.
  Threads& lane(int lane) { return lanes_.empty() ? *this : *lanes_[lane]; }
  // Of lane 0.
  LaneScratch& scratch();

  int count() const { return count_; }
  // How many threads `work` is worth.
  int count_for(Index work) const {
    return static_cast<int>(std::clamp<Index>(2 * work / least_shared_work, 1, count_));
  }

  // Calls body(task, lane) for each task. Lanes, below count(), run one task at a time; each starts
  // on its own share, so data stays in one core's cache from call to call, then helps the others.
  template <class Body>
  void for_each(Index tasks, const Body& body) {
    if (tasks <= 1 || count_ == 1) {
      for (Index task = 0; task < tasks; ++task) body(task, 0);
      return;
    }
    run(tasks, &body, [](const void* erased, Index task, int lane) {
      (*static_cast<const Body*>(erased))(task, lane);
    });
  }

  // Calls body(begin, end) on even parts of [0, items), cut at multiples of `grain`.
  template <class Body>
  void for_ranges(Index items, Index work_per_item, const Body& body, Index grain = 1) {
    const Index grains = ceil_div(items, grain);
    const Index parts = std::min<Index>(count_for(items * work_per_item), grains);
    for_each(parts, [&](Index part, int /*lane*/) {
      body(grains * part / parts * grain, std::min(items, grains * (part + 1) / parts * grain));
    });
  }

 private:
  using Task = void (*)(const void* body, Index task, int lane);
  class Team;

  Threads();
  void run(Index tasks, const void* body, Task task);

  int count_ = 1;
  std::vector<std::unique_ptr<Threads>> lanes_;  // Empty if this is one lane.
  std::shared_ptr<void> scratch_;
  std::unique_ptr<Team> team_;  // Made on first use.
};

}  // namespace switchyard::detail
