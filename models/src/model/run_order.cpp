#include "model/run_order.hpp"

#include "base/call.hpp"

namespace switchyard::detail {
namespace {

// Depth first, each call after its arguments.
std::vector<std::size_t> finishing_order(const std::vector<GraphCall>& calls,
                                         const std::vector<std::size_t>& outputs) {
  std::vector<std::size_t> finished;
  std::vector<bool> seen(calls.size());
  std::vector<std::pair<std::size_t, std::size_t>> path;  // A call, and its next argument.
  const auto enter = [&](std::size_t call) {
    if (!seen[call]) path.emplace_back(call, 0);
    seen[call] = true;
  };
  for (const std::size_t output : outputs) {
    enter(output);
    while (!path.empty()) {
      auto& [call, next] = path.back();
      if (next < calls[call].arguments.size()) {
        enter(calls[call].arguments[next++]);
      } else {
        finished.push_back(call);
        path.pop_back();
      }
    }
  }
  return finished;
}

}  // namespace

// The deepest calls come first, and equally deep ones as a walk back from the outputs meets them.
std::vector<std::size_t> run_order(const std::vector<GraphCall>& calls,
                                   const std::vector<std::size_t>& outputs) {
  std::vector<std::size_t> order;
  std::vector<Index> depths(calls.size(), -1);
  const auto deepen = [&](std::size_t call, Index depth) {
    if (depths[call] < 0) order.push_back(call);
    depths[call] = std::max(depths[call], depth);
  };
  std::unordered_map<const void*, Index> operation_depths;
  const std::vector<std::size_t> finished = finishing_order(calls, outputs);
  for (auto call = finished.rbegin(); call != finished.rend(); ++call) {
    Index& shared = operation_depths[calls[*call].operation];
    deepen(*call, shared);
    shared = depths[*call];
    for (const std::size_t argument : calls[*call].arguments) deepen(argument, shared + 1);
  }
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t call) { return depths[call]; });
  return order;
}

Nodes run_order(const Function& graph) {
  const Nodes nodes = sorted_nodes(graph);
  std::unordered_map<const Node*, std::size_t> positions;
  const auto makers_of = [&](const Tensors& tensors) {
    std::vector<std::size_t> makers;
    for (const Tensor& tensor : tensors) {
      const auto found = positions.find(&node_of(tensor));
      if (found != positions.end()) makers.push_back(found->second);
    }
    return makers;
  };
  std::vector<GraphCall> calls;
  for (const Node* node : nodes) {
    const LayerCall* call = layer_call(*node);
    positions[node] = calls.size();
    calls.push_back({call != nullptr ? static_cast<const void*>(&state_of(call->layer)) : node,
                     makers_of(node->copy_of_inputs())});
  }
  Nodes ordered;
  for (const std::size_t position : run_order(calls, makers_of(graph.results)))
    ordered.push_back(nodes[position]);
  return ordered;
}

}  // namespace switchyard::detail
