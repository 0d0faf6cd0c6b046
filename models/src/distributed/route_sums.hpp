#pragma once

#include <switchyard/logs.hpp>

namespace switchyard::detail {

// Adds the counts of one conditional or loop. A loop lists only the numbers of turns that occurred,
// in ascending order, so two of its lists may differ.
void add_rows(std::vector<BranchRows>& sums, const std::vector<BranchRows>& more);

}  // namespace switchyard::detail
