#pragma once
// An inlined graph as JSON, which names the tensors that hold its weights and constants.

#include "exports/safetensors.hpp"
#include "graph/node.hpp"

namespace switchyard::detail {

struct NamedFunction {
  Function function;
  std::vector<std::string> input_names{}, output_names{};
};

// Adds to `tensors`.
std::string write_graph_text(const NamedFunction& graph, NamedArrays& tensors);
NamedFunction read_graph_text(std::string_view text, const NamedArrays& tensors,
                              const ExportLimits& limits);

}  // namespace switchyard::detail
