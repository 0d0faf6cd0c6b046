#include "kernels/factored.hpp"

#include "kernels/lane_scratch.hpp"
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

void update_from_factors(const UpdateSettings& settings, const UpdateSpan& span, Index rows,
                         Index features, Index units, Index begin, Index end, Threads& lane) {
  auto& tile = lane.scratch().gradient_tile;
  static_assert(tile_height * widest * sizeof(float) <= sizeof(tile));
  const auto* x = static_cast<const float*>(span.gradients);
  const Index height = round_up(ceil_div(usual_tile, units), tile_height);
  const Index last = ceil_div(end, units);
  for (Index first = ceil_div(begin, units); first < last; first += height) {
    const Index count = std::min(height, last - first);
    tuned_product({.m = count,
                   .n = units,
                   .k = rows,
                   .a = {x + first, features, true},
                   .b = {x + rows * features, units},
                   .c = tile.data(),
                   .c_stride = units},
                  lane);
    const auto at = [&](void* values) {
      return values != nullptr ? static_cast<float*>(values) + first * units : nullptr;
    };
    update_weights(
        settings, float32,
        {at(span.weights), tile.data(), {at(span.slots[0]), at(span.slots[1]), at(span.slots[2])}},
        0, count * units, true);
  }
}

}  // namespace switchyard::detail
