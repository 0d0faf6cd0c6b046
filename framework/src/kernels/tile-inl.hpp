// The register tile of the tuned matrix product, compiled once for each SIMD target.
#if defined(SWITCHYARD_TILE_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_TILE_INL
#undef SWITCHYARD_TILE_INL
#else
#define SWITCHYARD_TILE_INL
#endif

#include <utility>

#include "core/memory.hpp"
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
  // What the next call will read. Each step of the depth fetches a little more of it.
  const float* ahead = nullptr;
  Index ahead_size = 0;
};

template <int rows, int vectors, bool fetches = vectors == tile_vectors>
HWY_INLINE void multiply_tile(const Panel& p, const float* a, float* c, const std::byte* ahead,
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
    if constexpr (fetches) __builtin_prefetch(ahead += ahead_step, 0, 2);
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

// `count` tiles of `rows` rows, from row `first` on.
template <int rows, int vectors>
HWY_NOINLINE void multiply_tiles(const Panel& panel, Index first, Index count, Index ahead_step) {
  // A copy, since the compiler must assume that vector stores change the original.
  const Panel p = panel;
  const auto* ahead = reinterpret_cast<const std::byte*>(p.ahead != nullptr ? p.ahead : p.b) +
                      first / rows * p.depth * ahead_step;
  for (Index row = first; row < first + count * rows; row += rows, ahead += p.depth * ahead_step) {
    multiply_tile<rows, vectors>(p, p.a + row * p.a_row_step, p.c + row * p.c_stride, ahead,
                                 ahead_step);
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
  const Index tiles = ceil_div(p.rows, tile_rows);
  const Index ahead_step =
      p.ahead_size == 0
          ? 0
          : std::min(cache_line, ceil_div(p.ahead_size * Index{sizeof(float)}, tiles * p.depth));
  if (tiles == 1) return by_height[p.rows - 1](p, 0, 1, ahead_step);
  // Tiles of nearly equal height, since a last one of a row or two would wait on its loads.
  const Index height = p.rows / tiles;
  const Index taller = p.rows % tiles;
  if (taller > 0) by_height[height](p, 0, taller, ahead_step);
  by_height[height - 1](p, taller * (height + 1), tiles - taller, ahead_step);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
