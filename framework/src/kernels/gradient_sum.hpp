#pragma once

#include "kernels/threads.hpp"
#include "kernels/value.hpp"

namespace switchyard::detail {

// sum += part, where each is absent, dense or Form::rows. The sum is rows only if no part was
// dense. It holds a reference of its own, and grows in place once nothing else shares its memory,
// so many calls cost no more than their parts.
void add_gradient(Value& sum, const Value& part, Arena& arena,
                  Threads& threads = Threads::serial());

}  // namespace switchyard::detail
