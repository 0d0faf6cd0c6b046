#pragma once

#include <switchyard/variable.hpp>

#include "graph/node.hpp"

namespace switchyard::detail {

// Keeps `value` without copying it. A variable whose graph never runs may have an empty one.
Variable make_variable(const Type& type, Array value, VariableOptions options);

}  // namespace switchyard::detail
