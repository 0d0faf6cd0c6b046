#pragma once
// What summaries and plots show of a graph: its layers, ops, conditionals and loops.

#include "model/model_impl.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {

inline bool is_control(const Node& node) { return node.is(switch_op) || node.is(loop_op); }
// Whether a node is, or is a layer that holds, a conditional or loop that users can see.
bool has_branches(const Node& node);
// "dense_1 (Dense)", "route (for each row)" or "add".
std::string title_of(const Node& node);
// "branch 3", "in training" or "each turn".
std::string body_title(const Node& node, std::size_t body);
// The shapes of a node's outputs, without masks.
std::string output_shapes(const Node& node);

}  // namespace switchyard::detail
