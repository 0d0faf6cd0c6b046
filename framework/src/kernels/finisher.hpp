#pragma once
// What a product or a convolution does to its sums, beyond adding the bias.

#include <limits>

#include "core/dims.hpp"

namespace switchyard::detail {

// Limits that cost nothing, since they are applied in registers. NaN passes through.
struct Bounds {
  float low = -std::numeric_limits<float>::infinity();
  float high = std::numeric_limits<float>::infinity();

  bool operator==(const Bounds&) const = default;
};

// Some rows and columns of a result, whose columns are its last axis.
struct Region {
  Index first_row, rows;
  Index first_column, columns;
};

// Any other element-wise work. A kernel hands over each part of its result once, while that is in
// the cache, from whichever thread made it.
class Finisher {
 public:
  // In place. `y` is the region's first element, and its rows lie `stride` apart.
  virtual void finish(const Region& region, float* y, Index stride) const = 0;

 protected:
  ~Finisher() = default;
};

// In this order.
struct Finish {
  Bounds bounds{};
  const Finisher* finisher = nullptr;

  bool operator==(const Finish&) const = default;
};

}  // namespace switchyard::detail
