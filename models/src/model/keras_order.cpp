#include "graph/leaves.hpp"
#include "model/model_graph.hpp"

namespace switchyard::detail {
namespace {

// What Keras counts as one operation: a layer, however often it is called, or an op.
const void* operation_of(const Node& node) {
  const LayerCall* call = layer_call(node);
  return call != nullptr ? static_cast<const void*>(&LayerAccess::impl(call->layer)) : &node;
}

// Operations in the order that a depth-first, pre-order walk from the results first meets them.
std::unordered_map<const void*, std::size_t> first_meetings(const Function& graph) {
  std::unordered_map<const void*, std::size_t> rank;
  const TensorSet boundary(graph.parameters.begin(), graph.parameters.end());
  sorted_nodes(graph.results, [&](const Tensor& tensor) {
    rank.emplace(operation_of(node_of(tensor)), rank.size());
    return boundary.contains(tensor);
  });
  return rank;
}

}  // namespace

Nodes keras_order(const Function& graph) {
  Nodes nodes = sorted_nodes(graph);
  std::unordered_map<const Node*, Index> node_depth;
  std::unordered_map<const void*, Index> operation_depth;
  for (auto it = nodes.rbegin(); it != nodes.rend(); ++it) {
    Index& shared = operation_depth[operation_of(**it)];
    const Index depth = shared = std::max(shared, node_depth[*it]);
    for (const Tensor& input : (*it)->inputs) {
      Index& deeper = node_depth[&node_of(input)];
      deeper = std::max(deeper, depth + 1);
    }
  }
  std::erase_if(nodes, [](const Node* node) { return is_global(*node); });
  const auto met = first_meetings(graph);
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) {
    return std::pair(-operation_depth.at(operation_of(*node)), met.at(operation_of(*node)));
  });
  return nodes;
}

}  // namespace switchyard::detail
