#include "kernels/factored.hpp"

#include "kernels/lane_scratch.hpp"
#include "kernels/magnitude.hpp"
#include "kernels/product.hpp"

namespace switchyard::detail {
namespace {

constexpr Index tile_height = 6;
constexpr Index widest = 2048;
// A tile of about this many floats stays in the first-level cache.
constexpr Index usual_tile = 3072;

}  // namespace

bool is_worth_factoring(Index rows, Index features, Index units) {
  // Ragged rows would be packed again for every tile.
  return rows > 0 && units % 16 == 0 && units <= widest &&
         2 * rows * (features + units) <= features * units;
}

double Factors::bound() const {
  return static_cast<double>(rows) * largest_magnitude(values, float32, rows * features) *
         largest_magnitude(values + rows * features, float32, rows * units);
}

GradientTile next_gradient_tile(const Factors& factors, Index begin, Index end, Threads& lane) {
  const auto [x, rows, features, units] = factors;
  const Index first = ceil_div(begin, units);
  const Index height = round_up(ceil_div(usual_tile, units), tile_height);
  const Index count = std::min(height, ceil_div(end, units) - first);
  if (count <= 0) return {};
  auto& tile = lane.scratch().gradient_tile;
  static_assert(tile_height * widest * sizeof(float) <= sizeof(tile));
  tuned_product({.m = count,
                 .n = units,
                 .k = rows,
                 .a = {x + first, features, true},
                 .b = {x + rows * features, units},
                 .c = tile.data(),
                 .c_stride = units},
                lane);
  return {tile.data(), first * units, (first + count) * units};
}

}  // namespace switchyard::detail
