#include "kernels/images/band_products.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/band_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/tile-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// A panel of this depth stays in the second-level cache while the rows pass over it.
constexpr Index deepest_part = 640;

template <int rows, int vectors>
HWY_INLINE void gathered_tile(const GatheredProduct& p, Index first_row) {
  const Index last = p.columns - (vectors - 1) * lanes;
  const Index c_stride = p.c_stride;
  float* c = p.c + first_row * c_stride;
  const float* a[rows];
  Floats sums[rows][vectors];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) a[r] = p.a + p.row_offsets[first_row + r];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    const Index count = v + 1 < vectors ? lanes : last;
    if (p.accumulate) {
#pragma GCC unroll 6
      for (int r = 0; r < rows; ++r) sums[r][v] = load(c + r * c_stride + v * lanes, count);
    } else {
      const Floats start = p.bias != nullptr ? load(p.bias + v * lanes, count) : splat(0);
#pragma GCC unroll 6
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
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      const Floats factor = splat(a[r][*offset]);
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
    }
    b += b_stride;
  } while (++offset != end);
  const auto [low, high] = p.bounds;
  const bool is_bounded = p.bounds != Bounds{};
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) {
      store(is_bounded ? clamp(sums[r][v], low, high) : sums[r][v], c + r * c_stride + v * lanes,
            v + 1 < vectors ? lanes : last);
    }
  }
}

template <int vectors>
HWY_NOINLINE void gathered_panel(const GatheredProduct& panel) {
  if constexpr (vectors > 1) {
    if (panel.columns <= (vectors - 1) * lanes) return gathered_panel<vectors - 1>(panel);
  }
  // A copy, since the compiler must assume that vector stores change the original.
  const GatheredProduct p = panel;
  Index row = 0;
  for (; row + 6 <= p.rows; row += 6) gathered_tile<6, vectors>(p, row);
  for (; row + 3 <= p.rows; row += 3) gathered_tile<3, vectors>(p, row);
  for (; row < p.rows; ++row) gathered_tile<1, vectors>(p, row);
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
      gathered_panel<tile_vectors>(panel);
    }
  }
}

void pack_panels(const float* source, Index depth, Index columns, Index depth_step,
                 Index column_step, float* packed) {
  for (Index column = 0; column < columns; column += panel_width) {
    const Index width = std::min(panel_width, columns - column);
    const Index stride = round_up(width, lanes);
    for (Index k = 0; k < depth; ++k, packed += stride) {
      const float* row = source + k * depth_step + column * column_step;
      if (column_step == 1) {
        for (Index j = 0; j < width; j += lanes) store(load(row + j, width - j), packed + j);
      } else {
        for (Index j = 0; j < stride; ++j) packed[j] = j < width ? row[j * column_step] : 0;
      }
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
HWY_EXPORT(pack_panels);
HWY_EXPORT(sparse_product);

void gathered_product(const GatheredProduct& product) {
  HWY_DYNAMIC_DISPATCH(gathered_product)(product);
}

void pack_panels(const float* source, Index depth, Index columns, Index depth_step,
                 Index column_step, float* packed) {
  HWY_DYNAMIC_DISPATCH(pack_panels)(source, depth, columns, depth_step, column_step, packed);
}

void sparse_product(const SparseProduct& product) { HWY_DYNAMIC_DISPATCH(sparse_product)(product); }

}  // namespace switchyard::detail
#endif
