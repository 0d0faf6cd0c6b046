#pragma once
// The parts of a switch's BodyRules that have files of their own.

#include "graph/bodies.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {

// A switch whose first input is a tape, in place of an index: body k runs for the rows that took
// body k there. It is the gradient of a switch, and of itself.
extern const OpDef switch_gradient_op;

std::unique_ptr<BodyRunner> make_switch_runner(const Node& node);

}  // namespace switchyard::detail
