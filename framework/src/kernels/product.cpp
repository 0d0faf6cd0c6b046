#include "kernels/product.hpp"

#include <bit>

#include "core/memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/lane_scratch.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/tile-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// A panel of this depth stays in the second-level cache.
constexpr Index deepest_panel = 400;
static_assert(deepest_panel * panel_width * sizeof(float) <= sizeof(LaneScratch::panel));

// target[k * stride + j] = source[j * source_stride + k]
void transpose_block(const float* source, Index source_stride, Index depth, Index columns,
                     float* target, Index stride) {
  Index j = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> quad;
  for (; j + 4 <= columns; j += 4) {
    const float* in = source + j * source_stride;
    Index k = 0;
    for (; k + 4 <= depth; k += 4) {
      const auto r0 = hn::LoadU(quad, in + k);
      const auto r1 = hn::LoadU(quad, in + source_stride + k);
      const auto r2 = hn::LoadU(quad, in + 2 * source_stride + k);
      const auto r3 = hn::LoadU(quad, in + 3 * source_stride + k);
      const auto low02 = hn::InterleaveLower(quad, r0, r2);
      const auto low13 = hn::InterleaveLower(quad, r1, r3);
      const auto high02 = hn::InterleaveUpper(quad, r0, r2);
      const auto high13 = hn::InterleaveUpper(quad, r1, r3);
      float* out = target + k * stride + j;
      hn::StoreU(hn::InterleaveLower(quad, low02, low13), quad, out);
      hn::StoreU(hn::InterleaveUpper(quad, low02, low13), quad, out + stride);
      hn::StoreU(hn::InterleaveLower(quad, high02, high13), quad, out + 2 * stride);
      hn::StoreU(hn::InterleaveUpper(quad, high02, high13), quad, out + 3 * stride);
    }
    for (; k < depth; ++k) {
      for (Index i = 0; i < 4; ++i) target[k * stride + j + i] = in[i * source_stride + k];
    }
  }
#endif
  for (; j < columns; ++j) {
    for (Index k = 0; k < depth; ++k) target[k * stride + j] = source[j * source_stride + k];
  }
}

// Copies part of b into rows of whole vectors, padded with zeros.
void pack_panel(const Matrix<float>& b, Index first_k, Index depth, Index first_column,
                Index columns, float* packed) {
  const Index stride = round_up(columns, lanes);
  if (b.transposed) {
    for (Index k = 0; k < depth && stride != columns; ++k)
      store(hn::Zero(Tag()), packed + (k + 1) * stride - lanes);
    return transpose_block(b.data + first_column * b.stride + first_k, b.stride, depth, columns,
                           packed, stride);
  }
  for (Index k = 0; k < depth; ++k) {
    const float* row = b.data + (first_k + k) * b.stride + first_column;
    for_vectors(columns, [&](Index j, Index n)
                             HWY_ATTR { store(load(row + j, n), packed + k * stride + j); });
  }
}

// For a few rows against a transposed b, dot products read b once and need no packing.
template <int rows>
void multiply_by_dots(const Product<float>& p, Index first_row, Index first_column,
                      Index end_column) {
  constexpr int width = tile_vectors;
  const float* a = p.a.data + first_row * p.a.stride;
  for (Index j = first_column; j < end_column; j += width) {
    const float* b[width];
    Floats sums[rows][width];
    for (int v = 0; v < width; ++v) {
      b[v] = p.b.data + std::min(j + v, end_column - 1) * p.b.stride;
      for (int r = 0; r < rows; ++r) sums[r][v] = hn::Zero(Tag());
    }
    for_vectors(
        p.k, [&](Index k, Index n) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
          for (int v = 0; v < width; ++v) {
            const Floats column = load(b[v] + k, n);
#pragma GCC unroll 4
            for (int r = 0; r < rows; ++r)
              sums[r][v] = hn::MulAdd(load(a + r * p.a.stride + k, n), column, sums[r][v]);
          }
        });
#pragma GCC unroll 4
    for (int r = 0; r < rows; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < width; ++v) {
        if (j + v < end_column) p.c[(first_row + r) * p.c_stride + j + v] = sum_lanes(sums[r][v]);
      }
    }
  }
}

bool suits_dots(const Product<float>& p) {
  return p.b.transposed && !p.a.transposed && p.packed_b == nullptr && p.m <= 4 &&
         p.k >= 4 * lanes && p.bias == nullptr && !p.accumulate &&
         p.activation == FusedActivation::none;
}

void multiply_unpacked(const Product<float>& p, Panel panel, Index column, float* packed) {
  // Reading b in place saves the copy, unless many tiles would pull its scattered rows back in.
  const bool in_place = !p.b.transposed && panel.columns % lanes == 0 &&
                        (panel.rows <= 6 * tile_rows || p.b.stride <= 2 * panel_width);
  const Index parts = std::max<Index>(1, ceil_div(p.k, deepest_panel));
  const float* a = panel.a;
  const bool ends_with_relu = panel.relu;
  for (Index part = 0, first = 0; part < parts; ++part, first += panel.depth) {
    panel.depth = (p.k - first) / (parts - part);
    panel.a = a + first * panel.a_depth_step;
    panel.relu = ends_with_relu && part + 1 == parts;
    if (!in_place) pack_panel(p.b, first, panel.depth, column, panel.columns, packed);
    panel.b = in_place ? p.b.data + first * p.b.stride + column : packed;
    panel.b_stride = in_place ? p.b.stride : round_up(panel.columns, lanes);
    multiply_panel(panel);
    panel.accumulate = true;
  }
}

// One row is bound by reading b, and after a relu about half of it meets zeros. This reads only the
// rest, for `panels` whole panels from `column` on.
template <int panels>
void multiply_sparse_row(const Product<float>& p, Index column) {
  constexpr int vectors = panels * tile_vectors;
  constexpr Index word = 64;
  Floats sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v)
    sums[v] = p.bias != nullptr ? load(p.bias + column + v * lanes) : hn::Zero(Tag());
  for (Index first = 0; first < p.k; first += word) {
    const float* a = p.a.data + first;
    std::uint64_t nonzero = 0;
    for_vectors(std::min(word, p.k - first), [&](Index i, Index n) HWY_ATTR {
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(Tag(), hn::Not(load(a + i, n) == hn::Zero(Tag())), bits.data());
      nonzero |= static_cast<std::uint64_t>(bits[0] | bits[1] << 8) << i;
    });
    const float* b = p.packed_b + column * p.k + first * panel_width;
    const Index panel_size = p.k * panel_width;
    for (; nonzero != 0; nonzero &= nonzero - 1) {
      const Index k = std::countr_zero(nonzero);
      const Floats factor = splat(a[k]);
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) {
        sums[v] = hn::MulAdd(
            factor,
            load(b + v / tile_vectors * panel_size + k * panel_width + v % tile_vectors * lanes),
            sums[v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v)
    store(activate(p.activation, sums[v]), p.c + column + v * lanes);
}

void multiply_block(const Product<float>& p, Index row, Index end_row, Index column,
                    Index end_column, LaneScratch& scratch);

// The rows of a large transposed a lie pages apart, and every panel would fetch them again. This
// copies a piece at a time, which then stays in the second-level cache.
constexpr Index piece_rows = 240;
constexpr Index piece_depth = 256;
static_assert(piece_depth * piece_rows * sizeof(float) <= sizeof(LaneScratch::piece));

bool suits_pieces(const Product<float>& p) {
  return p.a.transposed && p.a.stride > piece_rows && p.k > piece_depth && p.n >= 4 * panel_width &&
         p.packed_b == nullptr && p.activation == FusedActivation::none;
}

HWY_NOINLINE void multiply_in_pieces(const Product<float>& p, Index row, Index end_row,
                                     Index column, Index end_column, LaneScratch& scratch) {
  float* copy = scratch.piece.data();
  Product<float> piece = p;
  piece.a = {copy, piece_rows, true};
  for (; row < end_row; row += piece_rows) {
    piece.m = std::min(piece_rows, end_row - row);
    piece.c = p.c + row * p.c_stride;
    for (Index first = 0; first < p.k; first += piece_depth) {
      piece.k = std::min(piece_depth, p.k - first);
      piece.b.data = p.b.at(first, 0);
      piece.accumulate = p.accumulate || first > 0;
      for (Index k = 0; k < piece.k; ++k)
        std::copy_n(p.a.data + (first + k) * p.a.stride + row, piece.m, copy + k * piece_rows);
      multiply_block(piece, 0, piece.m, column, end_column, scratch);
    }
  }
}

// A weight's gradient has a term for each row of the batch. With this many, a float32 sum loses the
// later ones, so tiles of c are summed in stretches, whose totals are kept in double.
constexpr Index deep_side = 128;
constexpr Index deep_stretch = 1024;
static_assert(deep_side * deep_side * sizeof(float) <= sizeof(LaneScratch::deep_sums));

bool is_deep(const Product<float>& p) { return p.k > 128 * deep_stretch && p.packed_b == nullptr; }

void multiply_deep_tile(const Product<float>& p, Index row, Index rows, Index column, Index columns,
                        LaneScratch& scratch) {
  double* totals = scratch.deep_totals.data();
  std::fill_n(totals, rows * columns, 0);
  Product<float> part{.m = rows,
                      .n = columns,
                      .a = p.a,
                      .b = p.b,
                      .c = scratch.deep_sums.data(),
                      .c_stride = columns};
  for (Index first = 0; first < p.k; first += deep_stretch) {
    part.k = std::min(deep_stretch, p.k - first);
    part.a.data = p.a.at(row, first);
    part.b.data = p.b.at(first, column);
    multiply_block(part, 0, rows, 0, columns, scratch);
    add_to_totals(totals, part.c, rows * columns);
  }
  for (Index i = 0; i < rows; ++i) {
    float* c = p.c + (row + i) * p.c_stride + column;
    for (Index j = 0; j < columns; ++j) {
      const float start = p.accumulate ? c[j] : p.bias != nullptr ? p.bias[column + j] : 0;
      c[j] = static_cast<float>(detail::activate(p.activation, start + *totals++));
    }
  }
}

HWY_NOINLINE void multiply_deep(const Product<float>& p, Index row, Index end_row, Index column,
                                Index end_column, LaneScratch& scratch) {
  for (Index i = row; i < end_row; i += deep_side) {
    for (Index j = column; j < end_column; j += deep_side) {
      multiply_deep_tile(p, i, std::min(deep_side, end_row - i), j,
                         std::min(deep_side, end_column - j), scratch);
    }
  }
}

// Rows [row, end_row) by columns [column, end_column), where `column` starts a panel.
void multiply_block(const Product<float>& p, Index row, Index end_row, Index column,
                    Index end_column, LaneScratch& scratch) {
  if (is_deep(p)) return multiply_deep(p, row, end_row, column, end_column, scratch);
  if (suits_pieces(p)) return multiply_in_pieces(p, row, end_row, column, end_column, scratch);
  if (suits_dots(p)) {
    constexpr std::array by_height{&multiply_by_dots<1>, &multiply_by_dots<2>, &multiply_by_dots<3>,
                                   &multiply_by_dots<4>};
    return by_height[end_row - row - 1](p, row, column, end_column);
  }
  if (p.m == 1 && p.may_skip_zeros && p.packed_b != nullptr && !p.a.transposed && !p.accumulate) {
    for (; column + 2 * panel_width <= end_column; column += 2 * panel_width)
      multiply_sparse_row<2>(p, column);
    for (; column + panel_width <= end_column; column += panel_width)
      multiply_sparse_row<1>(p, column);
  }
  const Index row_step = p.a.transposed ? 1 : p.a.stride;
  for (; column < end_column; column += panel_width) {
    const Index columns = std::min(panel_width, end_column - column);
    Panel panel{.rows = end_row - row,
                .columns = columns,
                .depth = p.k,
                .a = p.a.data + row * row_step,
                .a_row_step = row_step,
                .a_depth_step = p.a.transposed ? p.a.stride : 1,
                .b = nullptr,
                .b_stride = round_up(columns, lanes),
                .c = p.c + row * p.c_stride + column,
                .c_stride = p.c_stride,
                .bias = p.bias != nullptr ? p.bias + column : nullptr,
                .accumulate = p.accumulate,
                .relu = p.activation == FusedActivation::relu};
    if (p.packed_b != nullptr) {
      panel.b = p.packed_b + column * p.k;
      multiply_panel(panel);
    } else {
      multiply_unpacked(p, panel, column, scratch.panel.data());
    }
    for (Index r = 0; r < panel.rows && p.activation > FusedActivation::relu; ++r) {
      float* c = panel.c + r * p.c_stride;
      for_vectors(columns, [&](Index j, Index n) HWY_ATTR {
        store(activate(p.activation, load(c + j, n)), c + j, n);
      });
    }
  }
}

}  // namespace

void tuned_product(const Product<float>& p, Threads& threads) {
  if (p.m == 0 || p.n == 0) return;
  const Index parts = threads.count_for(2 * p.m * p.n * p.k);
  if (parts == 1) return multiply_block(p, 0, p.m, 0, p.n, threads.scratch());
  // Cutting by columns reads and packs each part of b once; cutting by rows keeps each thread's
  // rows in its own cache from one layer to the next.
  const Index panels = ceil_div(p.n, panel_width);
  const bool cuts_evenly = p.n % (parts * panel_width) == 0 || panels >= 8 * parts;
  const bool by_columns =
      p.m < parts * tile_rows || (cuts_evenly && p.packed_b == nullptr && p.m < p.n);
  const Index tasks = std::min(parts, by_columns ? panels : p.m);
  threads.for_each(tasks, [&](Index task, int lane) HWY_ATTR {
    LaneScratch& scratch = threads.lane(lane).scratch();
    if (!by_columns)
      return multiply_block(p, p.m * task / tasks, p.m * (task + 1) / tasks, 0, p.n, scratch);
    multiply_block(p, 0, p.m, panels * task / tasks * panel_width,
                   std::min(p.n, panels * (task + 1) / tasks * panel_width), scratch);
  });
}

Index packed_size(Index k, Index n) { return k * round_up(n, lanes); }

void pack_whole(const Matrix<float>& b, Index k, Index n, float* packed) {
  for (Index column = 0; column < n; column += panel_width) {
    pack_panel(b, 0, k, column, std::min(panel_width, n - column), packed + column * k);
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(tuned_product);
HWY_EXPORT(packed_size);
HWY_EXPORT(pack_whole);

void tuned_product(const Product<float>& product, Threads& threads) {
  HWY_DYNAMIC_DISPATCH(tuned_product)(product, threads);
}

Index packed_size(Index k, Index n) { return HWY_DYNAMIC_DISPATCH(packed_size)(k, n); }

void pack_matrix(const Matrix<float>& b, Index k, Index n, float* packed) {
  HWY_DYNAMIC_DISPATCH(pack_whole)(b, k, n, packed);
}

std::shared_ptr<const void> pack_matrix(const Matrix<float>& b, Index k, Index n) {
  std::shared_ptr<void> packed = allocate(packed_size(k, n) * static_cast<Index>(sizeof(float)));
  pack_matrix(b, k, n, static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
#endif
