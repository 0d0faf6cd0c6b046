// The register tile of the tuned matrix product, compiled once for each SIMD target.
#if defined(SWITCHYARD_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_TILE_INL
#undef SWITCHYARD_TILE_INL
#else
#define SWITCHYARD_TILE_INL
#endif

#include <bit>
#include <utility>

#include "kernels/finisher.hpp"
#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// The sums, one row of b and one value of a must fit the 32 or 16 vector registers. Highway
// gives its later AVX-512 targets lower numbers.
inline constexpr int tile_rows = 6;
inline constexpr int tile_vectors =
    (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3) || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr Index panel_width = tile_vectors * lanes;

// Memory that a later call will read. The first `tiles` tiles each fetch a line of it at every step
// of the depth. Distances are in bytes.
struct Ahead {
  const void* first = nullptr;
  Index step = 0, tile_step = 0;
  Index tiles = 0;
};

// One panel of b, of up to panel_width columns, times any number of rows of a.
struct Panel {
  Index rows, columns, depth;
  const float* a;
  Index a_row_step, a_depth_step;
  const float* b;  // Whole vectors are read, so a ragged panel must be padded.
  Index b_stride;
  float* c;
  Index c_stride;
  const float* bias;
  bool accumulate;
  Bounds bounds{};
  Ahead ahead{};
};

template <int rows, int vectors>
HWY_INLINE void multiply_tile(const Panel& p, const float* a, float* c, std::uintptr_t ahead,
                              Index ahead_step) {
  const Index last = p.columns - (vectors - 1) * lanes;
  Floats sums[rows][vectors];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    const Index count = v + 1 < vectors ? lanes : last;
    const Floats start = p.bias != nullptr ? load(p.bias + v * lanes, count) : hn::Zero(Tag());
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r)
      sums[r][v] = p.accumulate ? load(c + r * p.c_stride + v * lanes, count) : start;
  }
  const float* b = p.b;
  const Index row_step = p.a_row_step;
  const Index depth_step = p.a_depth_step;
  const Index b_stride = p.b_stride;
  for (Index k = p.depth; k > 0; --k, a += depth_step, b += b_stride) {
    // A narrower tile has no load to spare.
    if constexpr (vectors == tile_vectors)
      __builtin_prefetch(std::bit_cast<const void*>(std::exchange(ahead, ahead + ahead_step)), 0,
                         2);
    Floats row[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) row[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r) {
      const Floats factor = splat(a[r * row_step]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
    }
  }
  if (const auto [low, high] = p.bounds; p.bounds != Bounds{}) {
#pragma GCC unroll 32
    for (int i = 0; i < rows * vectors; ++i)
      sums[i / vectors][i % vectors] = clamp(sums[i / vectors][i % vectors], low, high);
  }
  const Index c_stride = p.c_stride;
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      store(sums[r][v], c + r * c_stride + v * lanes, v + 1 < vectors ? lanes : last);
    }
  }
}

// `count` tiles of `rows` rows, from row `first` on, which `earlier` tiles come before.
template <int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const Panel& panel, Index first, Index count, Index earlier) {
  // A copy, since the compiler must assume that vector stores change the original.
  const Panel p = panel;
  for (Index row = first, tile = earlier; tile < earlier + count; row += rows, ++tile) {
    const bool fetches = tile < p.ahead.tiles;
    const auto ahead = fetches
                           ? std::bit_cast<std::uintptr_t>(p.ahead.first) + tile * p.ahead.tile_step
                           : std::bit_cast<std::uintptr_t>(p.b);
    multiply_tile<rows, vectors>(p, p.a + row * p.a_row_step, p.c + row * p.c_stride, ahead,
                                 fetches ? p.ahead.step : 0);
  }
}

template <int... shapes>
constexpr auto tile_table(std::integer_sequence<int, shapes...> /*shapes*/) {
  return std::array{&multiply_tiles<shapes % tile_rows + 1, shapes / tile_rows + 1>...};
}

inline void multiply_panel(const Panel& p) {
  static constexpr auto table =
      tile_table(std::make_integer_sequence<int, tile_rows * tile_vectors>());
  const auto* by_height = &table[(ceil_div(p.columns, lanes) - 1) * tile_rows];
  if (p.rows <= tile_rows) return by_height[p.rows - 1](p, 0, 1, 0);
  // Tiles of nearly equal height, since a last one of a row or two would wait on its loads.
  const Index tiles = ceil_div(p.rows, tile_rows);
  const Index height = p.rows / tiles;
  const Index taller = p.rows % tiles;
  if (taller > 0) by_height[height](p, 0, taller, 0);
  by_height[height - 1](p, taller * (height + 1), tiles - taller, taller);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
