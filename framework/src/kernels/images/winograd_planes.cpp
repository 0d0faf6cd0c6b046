#include "kernels/images/winograd_planes.hpp"

#include "core/memory.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/winograd_planes.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/images/registers-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// Two vectors wide, and as tall as the registers allow.
constexpr int tallest_tile = tile_vectors == 4 ? 14 : 6;

// The operands of some columns of one plane.
struct Tiles {
  const float* a;
  const float* b;
  float* c;
  Index depth;
  Index a_block;
  Index b_vector, c_vector;  // From the first vector of a row to the second.
  bool accumulate;
  const char* ahead;
  Index ahead_step;  // For every two rows of b.
};

template <int rows, int vectors, bool transposes>
HWY_INLINE void add_terms(const float* a, const float* b, const float* second_b,
                          Floats (&sums)[rows][vectors]) {
  Floats row[vectors];
#pragma GCC unroll 2
  for (int v = 0; v < vectors; ++v) row[v] = load(v == 0 ? b : second_b);
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) {
    const Floats factor = splat(a[transposes ? r : r * widest_vector]);
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
  }
}

template <int rows, int vectors, bool transposes>
HWY_INLINE void multiply_tile(Tiles& t, const float* a, float* first_c) {
  constexpr Index a_step = transposes ? widest_vector : 1;
  float* c[] = {opaque(first_c), opaque(first_c + t.c_vector)};
  Floats sums[rows][vectors];
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v)
      sums[r][v] = t.accumulate ? load(c[v] + r * widest_vector) : splat(0);
  }
  const float* b = t.b;
  for (Index left = t.depth; left > 0; a += t.a_block) {
    const Index steps = transposes ? left : std::min(left, widest_vector);
    const float* from = a;
    const float* end = b + (steps & -2) * widest_vector;
    for (; b != end; from += 2 * a_step, b += 2 * widest_vector) {
      if constexpr (vectors > 1 && !transposes) {
        __builtin_prefetch(t.ahead, 0, 2);
        t.ahead += t.ahead_step;
      }
      add_terms<rows, vectors, transposes>(from, b, b + t.b_vector, sums);
      add_terms<rows, vectors, transposes>(from + a_step, b + widest_vector,
                                           b + widest_vector + t.b_vector, sums);
    }
    left -= steps;
    if (steps % 2 != 0) add_terms<rows, vectors, transposes>(from, b, b + t.b_vector, sums);
  }
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 2
    for (int v = 0; v < vectors; ++v) store(sums[r][v], c[v] + r * widest_vector);
  }
}

// `count` tiles, from row `first` on.
template <int rows, int vectors, bool transposes>
HWY_NOINLINE void multiply_tiles(Tiles& tiles, Index first, Index count) {
  Tiles t = tiles;
  for (Index row = first; row < first + count * rows; row += rows) {
    const Index offset =
        transposes ? row / widest_vector * t.a_block + row % widest_vector : row * widest_vector;
    multiply_tile<rows, vectors, transposes>(t, t.a + offset, t.c + row * widest_vector);
  }
  tiles.ahead = t.ahead;
}

// Calls multiply(tiles, whether two vectors are left) for the columns of each plane.
template <class Multiply>
HWY_INLINE void for_columns(const PlaneProducts& p, Index ahead_step, const Multiply& multiply) {
  const auto vector_step = [](const Planes& m) {
    return lanes < widest_vector ? lanes : m.block_size();
  };
  Tiles t{.a = nullptr,
          .b = nullptr,
          .c = nullptr,
          .depth = p.b.rows,
          .a_block = p.a.block_size(),
          .b_vector = vector_step(p.b),
          .c_vector = vector_step(p.c),
          .accumulate = p.accumulate,
          .ahead = reinterpret_cast<const char*>(p.upcoming.size > 0 ? p.upcoming.data : p.b.data),
          .ahead_step = ahead_step};
  for (Index plane = 0; plane < p.planes; ++plane) {
    t.a = p.a.data + plane * p.a.stride;
    for (Index column = 0; column < p.c.columns; column += 2 * lanes) {
      t.b = p.b.at(0, column) + plane * p.b.stride;
      t.c = p.c.at(0, column) + plane * p.c.stride;
      multiply(t, p.c.columns - column > lanes);
    }
  }
}

// Narrower targets always have two vectors to read in a block of columns.
constexpr int fewest_vectors = lanes < widest_vector ? 2 : 1;

template <int vectors, int... heights>
constexpr auto tiles_by_height(std::integer_sequence<int, heights...> /*heights*/) {
  return std::array{&multiply_tiles<heights + 1, vectors, false>...};
}

}  // namespace

void multiply_planes(const PlaneProducts& p) {
  static constexpr auto heights = std::make_integer_sequence<int, tallest_tile>();
  static constexpr auto wide = tiles_by_height<2>(heights);
  static constexpr auto narrow = tiles_by_height<fewest_vectors>(heights);
  const Index tiles = ceil_div(p.a.rows, tallest_tile);
  const Index height = p.a.rows / tiles;
  const Index taller = p.a.rows % tiles;
  const Index steps = p.planes * ceil_div(p.c.columns, 2 * lanes) * tiles * ceil_div(p.b.rows, 2);
  const Index ahead_step = std::min(p.upcoming.size * Index{sizeof(float)} / steps, cache_line);
  for_columns(p, ahead_step, [&](Tiles& t, bool is_wide) {
    const auto& by_height = is_wide ? wide : narrow;
    if (taller > 0) by_height[height](t, 0, taller);
    by_height[height - 1](t, taller * (height + 1), tiles - taller);
  });
}

void multiply_transposed_planes(const PlaneProducts& p) {
  // A tile must lie in one block of the columns of a.
  constexpr int height = tallest_tile >= 8 ? 8 : 4;
  for_columns(p, 0, [&](Tiles& t, bool is_wide) {
    const auto multiply =
        is_wide ? multiply_tiles<height, 2, true> : multiply_tiles<height, fewest_vectors, true>;
    multiply(t, 0, ceil_div(p.a.columns, height));
  });
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(multiply_planes);
HWY_EXPORT(multiply_transposed_planes);

void multiply_planes(const PlaneProducts& products) {
  HWY_DYNAMIC_DISPATCH(multiply_planes)(products);
}

void multiply_transposed_planes(const PlaneProducts& products) {
  HWY_DYNAMIC_DISPATCH(multiply_transposed_planes)(products);
}

}  // namespace switchyard::detail
#endif
