#pragma once
// The work on a plan's constants that is done once, and which of them it keeps afterwards.

#include "runtime/plan.hpp"

namespace switchyard::detail {

// Constants that only one graph has, so that its plan may change them.
using OwnConstants = std::vector<std::shared_ptr<Node>>;

// Gives the graph a node of its own for each constant, and one for all equal constants of a layer.
// The values are still shared.
OwnConstants take_constants(Function& graph);

// Runs OpDef::prepare for each step. Each of `own` loses its values as soon as no kernel will read
// them, and otherwise gets a copy. So the plan holds each once, and shares none with a variable.
void prepare_steps(Plan& plan, const OwnConstants& own);

}  // namespace switchyard::detail
