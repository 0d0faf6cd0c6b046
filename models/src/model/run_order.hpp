#pragma once
// The order in which Keras makes the calls of a graph. It shows wherever a call has a side effect.

#include "graph/function.hpp"

namespace switchyard::detail {

struct GraphCall {
  const void* operation;               // The same for all calls of a shared layer.
  std::vector<std::size_t> arguments;  // The calls that make them, in order.
};

// The calls that `outputs` need. There must be no cycle.
std::vector<std::size_t> run_order(const std::vector<GraphCall>& calls,
                                   const std::vector<std::size_t>& outputs);
// The same for a graph of layers.
Nodes run_order(const Function& graph);

}  // namespace switchyard::detail
