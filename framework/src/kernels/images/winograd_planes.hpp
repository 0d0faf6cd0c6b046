#pragma once
// The matrices that Winograd's method multiplies, one for each point of a cell. On Highway, on one
// thread.

#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

// Filters are packed, transformed and multiplied in panels of this many.
inline constexpr Index filter_panel = 4 * widest_vector;

// Laid out as (planes, columns / widest_vector, rows, widest_vector), so that a register tile
// reaches all its rows from one pointer.
struct Planes {
  float* data;
  Index rows, columns;
  Index stride = stride_for(rows, columns);  // Between planes.

  // Planes a power of two apart would compete for the same cache sets.
  static constexpr Index stride_for(Index rows, Index columns) {
    return (rows * ceil_div(columns, widest_vector) | 1) * widest_vector;
  }
  Index block_size() const { return rows * widest_vector; }
  float* at(Index row, Index column) const {
    return data + (column & -widest_vector) * rows + row * widest_vector +
           (column & (widest_vector - 1));
  }
  // `first_column` is a multiple of widest_vector.
  Planes part(Index first_plane, Index first_column, Index count) const {
    return {at(0, first_column) + first_plane * stride, rows, count, stride};
  }
};

// Memory that is needed next, to be fetched while a product runs.
struct Upcoming {
  const float* data = nullptr;
  Index size = 0;
};

// c = a b, or c += a b, for the first `planes` of each.
struct PlaneProducts {
  Index planes;
  Planes a, b, c;
  bool accumulate = false;
  Upcoming upcoming{};
};
void multiply_planes(const PlaneProducts& products);
// The same with each plane of `a` transposed. The rows of `c` are a multiple of widest_vector.
void multiply_transposed_planes(const PlaneProducts& products);

}  // namespace switchyard::detail
