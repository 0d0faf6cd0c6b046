#pragma once

#include <optional>

#include "graph/node.hpp"

namespace switchyard::detail {

// Runs a pure op whose inputs are known, if its one output has at most `largest` elements. An op
// that would throw is left to throw when it runs.
std::optional<Array> evaluate_if_known(const Node& node, Index largest);

}  // namespace switchyard::detail
