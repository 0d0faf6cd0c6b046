#include "inference/routes.hpp"

#include <set>

#include "distributed/route_sums.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

// Switches of one name add up if they have the same branches, as a shared layer's do.
std::string add_switch(const Node& node, std::span<const WayCount> ways, RouteCounts& counts) {
  std::vector<BranchRows> own;
  for (const auto& [branch, rows] : ways) own.push_back({switch_spec(node).label(branch), rows});
  const auto is_free = [&](const std::vector<BranchRows>& other) {
    return other.empty() ||
           std::ranges::equal(other, own, {}, &BranchRows::branch, &BranchRows::branch);
  };
  std::string name = switch_name(node);
  for (int number = 1; !is_free(counts[name]); ++number)
    name = fmt::format("{}_{}", switch_name(node), number);
  add_rows(counts[name], own);
  return name;
}

}  // namespace

void add_route_counts(const Executor& executor, RouteCounts& counts) {
  const std::vector<Nest>& nests = executor.plan().nests;
  std::set<std::string> switches;
  for (std::size_t i = 0; i < nests.size(); ++i) {
    const Node& node = *nests[i].node;
    if (node.is(switch_op) && switch_spec(node).name != hidden_switch)
      switches.insert(add_switch(node, executor.counts(i), counts));
  }
  for (std::size_t i = 0; i < nests.size(); ++i) {
    if (!nests[i].node->is(loop_op) || loop_name(*nests[i].node) == hidden_switch) continue;
    std::string name = loop_name(*nests[i].node);
    while (switches.contains(name)) name += "_turns";
    std::vector<BranchRows> own;
    for (const auto& [turns, rows] : executor.counts(i))
      own.push_back({std::to_string(turns), rows});
    add_rows(counts[name], own);
  }
}

}  // namespace switchyard::detail
