#pragma once
// A feed whose rows are stretches of its arrays' rows. They overlap, and none is copied.

#include <switchyard/feed.hpp>

#include "core/dims.hpp"

namespace switchyard::detail {

struct Windows {
  std::vector<Index> starts;  // The first row of each, in every array.
  std::vector<Dims> shapes;   // For each array: the shape that all its windows would have together.
};

// Where window `number` of `values` begins.
const std::byte* window_data(const Array& values, const Windows& windows, Index number);

}  // namespace switchyard::detail
