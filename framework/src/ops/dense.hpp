#pragma once

#include "graph/op.hpp"

namespace switchyard::detail {

// activation(x w + bias). ints are the activation, and whether w's gradient may stay in factors.
extern const OpDef dense_op;

}  // namespace switchyard::detail
