#pragma once

#include <numeric>
#include <switchyard/ops.hpp>

namespace switchyard::detail {

// Both places count from the front. The other axes keep their order.
inline Tensor move_axis(const Tensor& x, int from, int to) {
  std::vector<int> order(x.rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return ops::transpose(x, order);
}

}  // namespace switchyard::detail
