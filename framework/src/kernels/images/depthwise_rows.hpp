#pragma once
// Depthwise convolution of some rows of one image, which is read in place. On Highway, on one
// thread.

#include "kernels/finisher.hpp"
#include "kernels/images/geometry.hpp"

namespace switchyard::detail {

// Vectors of channels, by row and column.
template <class T>
struct Grid {
  T* data;
  Index row_step, column_step;

  T* at(Index row, Index column) const { return data + row * row_step + column * column_step; }
};

struct DepthwiseRows {
  Window vertical, horizontal;
  Index channels;
  const float* x;
  Index begin, end;  // Of the output's rows.
};

void depthwise_forward(const DepthwiseRows& rows, const Grid<const float>& weights,
                       const float* bias, Bounds bounds, const Grid<float>& y);
// Adds to `dweights`.
void depthwise_weight_gradient(const DepthwiseRows& rows, const Grid<const float>& dy,
                               const Grid<float>& dweights);

}  // namespace switchyard::detail
