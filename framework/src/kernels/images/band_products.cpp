#include "kernels/images/band_products.hpp"

#include "core/memory.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/band_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/images/registers-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// A panel of this depth stays in the second-level cache while the rows pass over it.
constexpr Index deepest_part = 640;

// Fetches the next part of b from memory, a little with each term.
struct Ahead {
  const char* next;
  Index step;
};

template <int rows, int vectors>
HWY_INLINE void gathered_tile(const GatheredProduct& p, Index first_row, Ahead& ahead) {
  const Index last = p.columns - (vectors - 1) * lanes;
  const Index c_stride = p.c_stride;
  float* c = p.c + first_row * c_stride;
  const float* a[rows];
  Floats sums[rows][vectors];
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r) a[r] = p.a + p.row_offsets[first_row + r];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    const Index count = v + 1 < vectors ? lanes : last;
    if (p.accumulate) {
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) sums[r][v] = load(c + r * c_stride + v * lanes, count);
    } else {
      const Floats start = p.bias != nullptr ? load(p.bias + v * lanes, count) : splat(0);
#pragma GCC unroll 8
      for (int r = 0; r < rows; ++r) sums[r][v] = start;
    }
  }
  const float* b = p.b;
  const Index b_stride = p.b_stride;
  const Index* offset = p.depth_offsets;
  const Index* end = offset + p.depth;
  do {
    Floats row[vectors];
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) row[v] = load(b + v * lanes);
#pragma GCC unroll 8
    for (int r = 0; r < rows; ++r) {
      const Floats factor = splat(a[r][*offset]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
    }
    b += b_stride;
    if constexpr (vectors == tile_vectors) {
      __builtin_prefetch(ahead.next, 0, 2);
      ahead.next += ahead.step;
    }
  } while (++offset != end);
  const auto [low, high] = p.bounds;
  const bool is_bounded = p.bounds != Bounds{};
#pragma GCC unroll 8
  for (int r = 0; r < rows; ++r, c = opaque(c + c_stride)) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      store(is_bounded ? clamp(sums[r][v], low, high) : sums[r][v], c + v * lanes,
            v + 1 < vectors ? lanes : last);
    }
  }
}

// Returns the row after them.
template <int rows, int vectors>
HWY_NOINLINE Index gathered_tiles(const GatheredProduct& panel, Index row, Index count,
                                  Ahead& progress) {
  Ahead ahead = progress;
  for (; count > 0; --count, row += rows)
    gathered_tile<rows, vectors>(*opaque(&panel), opaque(row), ahead);
  progress = ahead;
  return row;
}

template <int vectors>
void gathered_panel(const GatheredProduct& p, Ahead ahead) {
  if constexpr (vectors > 1) {
    if (p.columns <= (vectors - 1) * lanes) return gathered_panel<vectors - 1>(p, ahead);
  }
  // Fewer than eight sums would wait for each other.
  constexpr int tall = vectors < tile_vectors ? 8 : tile_rows;
  const Index tiles = ceil_div(p.rows, tall);
  const Index shorter = tiles * tall - p.rows <= tiles ? tiles * tall - p.rows : 0;
  Index row = 0;
  if (shorter > 0) row = gathered_tiles<tall - 1, vectors>(p, row, shorter, ahead);
  if (p.rows - row >= tall)
    row = gathered_tiles<tall, vectors>(p, row, (p.rows - row) / tall, ahead);
  if (p.rows - row >= 3) row = gathered_tiles<3, vectors>(p, row, (p.rows - row) / 3, ahead);
  if (row < p.rows) gathered_tiles<1, vectors>(p, row, p.rows - row, ahead);
}

// Adjacent vectors that share one offset, which saves the registers that hold offsets.
constexpr int strip_vectors = lanes < widest_vector ? 2 : 1;
constexpr Index strip_columns = strip_vectors * lanes;

template <int strips>
HWY_NOINLINE void sparse_strips(const SparseProduct& product, Index first_column) {
  constexpr int vectors = strips * strip_vectors;
  const SparseProduct p = product;
  const float* b[strips];
  float* c[strips];
  for (int s = 0; s < strips; ++s) {
    b[s] = p.b + p.b_columns[first_column + s * strip_columns];
    c[s] = p.c + p.c_columns[first_column + s * strip_columns];
  }
  for (Index i = 0; i < p.rows; ++i) {
    const SparseTerm* term = p.terms + i * p.terms_stride;
    const SparseTerm* end = term + p.counts[i];
    if (term == end) continue;
    Floats sums[vectors];
#pragma GCC unroll 12
    for (int v = 0; v < vectors; ++v) sums[v] = splat(0);
    do {
      const Floats factor = splat(term->factor);
#pragma GCC unroll 12
      for (int v = 0; v < vectors; ++v) {
        const float* from = b[v / strip_vectors] + term->offset + v % strip_vectors * lanes;
        sums[v] = hn::MulAdd(factor, load(from), sums[v]);
      }
    } while (++term != end);
    const Index row = p.c_rows[i];
#pragma GCC unroll 12
    for (int v = 0; v < vectors; ++v) {
      float* to = c[v / strip_vectors] + row + v % strip_vectors * lanes;
      store(load(to) + sums[v], to);
    }
  }
}

}  // namespace

void gathered_product(const GatheredProduct& p) {
  const bool is_packed = p.b_stride == 0;
  const Index part_depth = p.depth <= deepest_part ? p.depth : deepest_part / 2;
  GatheredProduct panel = p;
  for (Index column = 0; column < p.columns; column += panel_width) {
    panel.columns = std::min(panel_width, p.columns - column);
    panel.b_stride = is_packed ? round_up(panel.columns, lanes) : p.b_stride;
    panel.c = p.c + column;
    panel.bias = p.bias != nullptr ? p.bias + column : nullptr;
    for (Index first = 0; first < p.depth; first += part_depth) {
      panel.depth = std::min(part_depth, p.depth - first);
      panel.depth_offsets = p.depth_offsets + first;
      panel.b = p.b + (is_packed ? column * p.depth : column) + first * panel.b_stride;
      panel.accumulate = p.accumulate || first > 0;
      panel.bounds = first + panel.depth == p.depth ? p.bounds : Bounds{};
      const float* next = panel.b + panel.depth * panel.b_stride;
      const bool has_next =
          is_packed && (column + panel_width < p.columns || first + panel.depth < p.depth);
      const Index step = std::min(
          ceil_div(panel_width * Index{sizeof(float)}, ceil_div(p.rows, tile_rows)), cache_line);
      gathered_panel<tile_vectors>(
          panel, {reinterpret_cast<const char*>(has_next ? next : panel.b), has_next ? step : 0});
    }
  }
}

void sparse_product(const SparseProduct& p) {
  Index j = 0;
  for (; j + 6 * strip_columns <= p.columns; j += 6 * strip_columns) sparse_strips<6>(p, j);
  for (; j + 3 * strip_columns <= p.columns; j += 3 * strip_columns) sparse_strips<3>(p, j);
  for (; j < p.columns; j += strip_columns) sparse_strips<1>(p, j);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(gathered_product);
HWY_EXPORT(sparse_product);

void gathered_product(const GatheredProduct& product) {
  HWY_DYNAMIC_DISPATCH(gathered_product)(product);
}

void sparse_product(const SparseProduct& product) { HWY_DYNAMIC_DISPATCH(sparse_product)(product); }

}  // namespace switchyard::detail
#endif
