#pragma once

#include "base/call.hpp"

namespace switchyard::detail {

// A layer like the one that `call` calls, with weights of its own, drawn anew where they have an
// initializer. What is not built in becomes a recording of its calls. The catalog defines this.
Layer fresh_copy(const Node& call);

}  // namespace switchyard::detail
