#pragma once
// What summaries and plots show of a graph: its layers, ops and conditionals.

#include "model/model_impl.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {

// Whether a node is, or is a layer that holds, a conditional that users can see.
bool has_branches(const Node& node);
// "dense_1 (Dense)", "route (switch)" or "add".
std::string title_of(const Node& node);
// "branch 3", or "in training".
std::string branch_title(const Node& node, const SwitchSpec& spec, std::size_t branch);
// The shapes of a node's outputs, without masks.
std::string output_shapes(const Node& node);

}  // namespace switchyard::detail
