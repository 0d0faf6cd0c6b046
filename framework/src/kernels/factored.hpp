#pragma once
// The gradient of a matrix of weights is x^T dz. With few rows, as in a routed branch, those two
// factors are far smaller than their product. The update then multiplies them a tile at a time,
// and the whole gradient never travels to memory and back.

#include "kernels/threads.hpp"

namespace switchyard::detail {

// A value of Form::factors has shape (rows, features + units), and holds all of x, then all of dz.
bool is_worth_factoring(Index rows, Index features, Index units);

struct Factors {
  Index size() const { return rows * (features + units); }
  // No element of the product is larger, but for rounding. NaN if one may be NaN.
  double bound() const;

  const float* values;
  Index rows, features, units;
};

// Elements [begin, end) of a gradient.
struct GradientTile {
  const float* values;
  Index begin, end;
};

// Multiplies out, in the lane's scratch, the next few of the gradient's rows that start in elements
// [begin, end). The tile is empty if there are none.
GradientTile next_gradient_tile(const Factors& factors, Index begin, Index end, Threads& lane);

// Calls visit(values, begin, end) on tiles of all those rows.
template <class Visit>
void for_gradient_tiles(const Factors& factors, Index begin, Index end, Threads& lane,
                        const Visit& visit) {
  for (GradientTile tile = next_gradient_tile(factors, begin, end, lane); tile.begin < tile.end;
       tile = next_gradient_tile(factors, tile.end, end, lane))
    visit(tile.values, tile.begin, tile.end);
}

}  // namespace switchyard::detail
