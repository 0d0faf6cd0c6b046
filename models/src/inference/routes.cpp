#include "inference/routes.hpp"

#include "ops/switch/switch.hpp"

namespace switchyard::detail {

void add_route_counts(const Executor& executor, RouteCounts& counts) {
  const std::vector<Nest>& nests = executor.plan().nests;
  for (std::size_t i = 0; i < nests.size(); ++i) {
    const Node& node = *nests[i].node;
    if (!node.is(switch_op) || switch_spec(node).name == hidden_switch) continue;
    const std::string name = switch_name(node);
    std::vector<BranchRows> own;
    for (std::size_t k = 0; k < node.bodies.size(); ++k)
      own.push_back({switch_spec(node).label(k), 0});
    // Switches of one name add up if they have the same branches, as a shared layer's do.
    auto place = counts.emplace(name, own).first;
    for (int number = 1;
         !std::ranges::equal(place->second, own, {}, &BranchRows::branch, &BranchRows::branch);
         ++number) {
      place = counts.emplace(fmt::format("{}_{}", name, number), own).first;
    }
    for (std::size_t k = 0; k < own.size(); ++k) place->second[k].rows += executor.rows_taken(i)[k];
  }
}

}  // namespace switchyard::detail
