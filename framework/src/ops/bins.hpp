#pragma once
// Sorting values into bins, and counting them there.

#include "graph/node.hpp"

namespace switchyard::detail {

// int32: for each value, how many of the ascending `boundaries` are not above it. NaN is last.
Tensor bin_of(const Tensor& x, const Tensor& boundaries);
// float32: how often each int64 id below `bins` occurs along the last axis. Others do not count.
Tensor bin_counts(const Tensor& ids, Index bins);

}  // namespace switchyard::detail
