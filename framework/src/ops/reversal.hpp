#pragma once
// The gradient of an op with bodies is such an op with every link reversed: rows that were gathered
// are scattered, what was passed whole is summed, what was sliced is stacked, and what was read
// from a tape is written to one.

#include "graph/bodies.hpp"

namespace switchyard::detail {

// The gradient is a node of `op`, whose first input is the tape.
TapedGradient reverse_links(const BodyBackward& backward, const OpDef& op, Attributes attributes);

}  // namespace switchyard::detail
