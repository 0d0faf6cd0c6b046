#include "inference/routes.hpp"

namespace switchyard::detail {

void add_route_counts(const Executor& executor, RouteCounts& counts) {
  const std::vector<PlannedSwitch>& switches = executor.plan().switches;
  for (std::size_t i = 0; i < switches.size(); ++i) {
    const PlannedSwitch& planned = switches[i];
    if (planned.forward >= 0 || planned.name == hidden_switch) continue;
    std::vector<BranchRows> own;
    for (std::size_t k = 0; k < planned.branches.size(); ++k)
      own.push_back({planned.spec.label(k), 0});
    // Switches of one name add up if they have the same branches, as a shared layer's do.
    auto place = counts.emplace(planned.name, own).first;
    for (int number = 1;
         !std::ranges::equal(place->second, own, {}, &BranchRows::branch, &BranchRows::branch);
         ++number) {
      place = counts.emplace(fmt::format("{}_{}", planned.name, number), own).first;
    }
    for (std::size_t k = 0; k < own.size(); ++k) place->second[k].rows += executor.rows_taken(i)[k];
  }
}

}  // namespace switchyard::detail
