#pragma once

#include <functional>
#include <switchyard/constraints.hpp>

namespace switchyard::detail {

// What a constraint does to a weight of this shape, in place and without allocating; empty if
// there is no constraint. Throws if an axis is missing.
std::function<void(Array&)> projection_for(const Constraint& constraint, const Shape& shape);
// The constraint that such a function came from.
Constraint constraint_of(const std::function<void(Array&)>& projection);
// Whether it treats each entry of the first axis apart. It then also takes any number of those.
bool projects_rows_apart(const std::function<void(Array&)>& projection);

}  // namespace switchyard::detail
