#pragma once

#include "graph/node.hpp"
#include "ops/attributes.hpp"

namespace switchyard::detail {

// The widths, if `node` pads its first input with zeros; otherwise null.
const PadSpec* zero_padding_of(const Node& node);

}  // namespace switchyard::detail
