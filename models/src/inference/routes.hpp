#pragma once

#include <switchyard/logs.hpp>

#include "runtime/executor.hpp"

namespace switchyard::detail {

// Adds the rows that each branch and loop has taken in `executor` to `counts`.
void add_route_counts(const Executor& executor, RouteCounts& counts);

}  // namespace switchyard::detail
