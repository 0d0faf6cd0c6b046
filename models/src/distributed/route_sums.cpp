#include "distributed/route_sums.hpp"

#include <algorithm>

namespace switchyard::detail {

void add_rows(std::vector<BranchRows>& sums, const std::vector<BranchRows>& more) {
  if (sums.empty()) {
    sums = more;
    return;
  }
  const auto as_number = [](const BranchRows& way) {
    return std::pair(way.branch.size(), way.branch);
  };
  auto place = sums.begin();
  for (const BranchRows& way : more) {
    while (place != sums.end() && as_number(*place) < as_number(way)) ++place;
    if (place == sums.end() || place->branch != way.branch)
      place = sums.insert(place, {way.branch, 0});
    (place++)->rows += way.rows;
  }
}

}  // namespace switchyard::detail
