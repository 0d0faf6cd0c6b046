#include "kernels/product.hpp"

#include "core/memory.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/lane_scratch.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/product.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/packing-inl.hpp"
#include "kernels/thin_products-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

constexpr Index float_bytes = sizeof(float);

// A block of b and the rows of a and c that pass over it share the second-level cache.
constexpr Index deepest_part = 384;
// Each part loads and stores c again, and b that is packed already needs no room in the scratch. So
// narrow panels of it go deeper.
constexpr Index deepest_packed = panel_width < 64 ? 1024 : deepest_part;
constexpr Index block_floats = 96 * 1024;
constexpr Index few_rows = 48;
constexpr Index many_rows = 240;
// Each step of the depth reads another line of a transposed a. This many stay in the first level.
constexpr Index deepest_transposed = 128;
static_assert(block_floats * sizeof(float) <= sizeof(LaneScratch::block));
static_assert(few_rows * deepest_part * sizeof(float) <= sizeof(LaneScratch::strips));

// The size of the fewest parts, all about equal, of at most `most`, in whole grains.
Index even_part(Index size, Index most, Index grain) {
  if (size <= most) return size;
  return round_up(ceil_div(size, ceil_div(size, std::max(grain, most / grain * grain))), grain);
}

void hand_over(const Product<float>& p, const Region& region) {
  if (p.finish.finisher == nullptr || region.columns == 0) return;
  p.finish.finisher->finish(region, p.c + region.first_row * p.c_stride + region.first_column,
                            p.c_stride);
}

// What the register tile leaves undone.
void finish(const Product<float>& p, const Region& region) {
  // Whole rows are one run, in which many vectors are under way at once.
  const Index runs = region.columns == p.c_stride ? 1 : region.rows;
  for (Index r = 0; r < runs && p.activation > FusedActivation::relu; ++r) {
    float* c = p.c + (region.first_row + r) * p.c_stride + region.first_column;
    const Index size = region.columns * region.rows / runs;
    if (p.activation == FusedActivation::tanh) {
      for_tanh_vectors(c, size, [&](Index j, Index n, Floats y) HWY_ATTR { store(y, c + j, n); });
    } else {
      for_vectors(size,
                  [&](Index j, Index n) HWY_ATTR { store(sigmoid(load(c + j, n)), c + j, n); });
    }
  }
  hand_over(p, region);
}

// A region of c, cut so that each part of b is packed once and then stays in the cache.
class BlockedProduct {
 public:
  // Its arguments must outlive it.
  BlockedProduct(const Product<float>& p, const Region& region, LaneScratch& scratch)
      : p_(p), region_(region), scratch_(scratch) {
    // Reading b in place saves the copy, unless many tiles would pull its scattered rows back in.
    reads_in_place_ = !p.b.transposed && region.columns % lanes == 0 &&
                      (region.rows <= 6 * tile_rows || p.b.stride <= 2 * panel_width);
    // Rows that lie pages apart share a few sets of the cache, and every panel would fetch them
    // again.
    copies_a_ =
        p.a.transposed && p.a.stride >= 512 && p.k >= 64 && region.columns >= 2 * panel_width;
    const bool reads_across = p.a.transposed && !copies_a_ && p.a.stride > panel_width;
    const Index deepest = p.packed_b != nullptr ? deepest_packed : deepest_part;
    depth_ = even_part(p.k, reads_across ? deepest_transposed : deepest, 1);
  }

  void run() const {
    const Index depth = std::max<Index>(depth_, 1);
    const Index width = even_part(region_.columns, block_floats / depth, panel_width);
    // Packed weights are fetched under the first rows, which must be enough to hide that.
    const bool takes_many = !copies_a_ && (p_.packed_b != nullptr || region_.rows <= many_rows);
    const Index height = even_part(region_.rows, takes_many ? many_rows : few_rows, tile_rows);
    const Index end_row = region_.first_row + region_.rows;
    const Index end_column = region_.first_column + region_.columns;
    for (Index column = region_.first_column; column < end_column; column += width) {
      for (Index first = 0; first < std::max<Index>(p_.k, 1); first += depth) {
        for (Index row = region_.first_row; row < end_row; row += height) {
          add_part(
              {row, std::min(height, end_row - row), column, std::min(width, end_column - column)},
              first, std::min(depth, p_.k - first));
        }
      }
    }
  }

 private:
  // Adds `depth` terms, from the `first` on.
  void add_part(const Region& part, Index first, Index depth) const {
    const bool is_last = first + depth == p_.k;
    Panel panel{.rows = part.rows,
                .columns = part.columns,
                .depth = depth,
                .a = p_.a.at(part.first_row, first),
                .a_row_step = p_.a.transposed ? 1 : p_.a.stride,
                .a_depth_step = p_.a.transposed ? p_.a.stride : 1,
                .b = p_.b.data,
                .b_stride = p_.b.stride,
                .c = p_.c,
                .c_stride = p_.c_stride,
                .bias = p_.bias,
                .accumulate = p_.accumulate || first > 0,
                .bounds = is_last ? p_.finish.bounds : Bounds{}};
    if (is_last && p_.activation == FusedActivation::relu)
      panel.bounds.low = std::max(panel.bounds.low, 0.F);
    if (copies_a_) copy_a(panel);
    float* c = p_.c + part.first_row * p_.c_stride;
    for (Index j = 0; j < part.columns; j += panel_width) {
      const Index column = part.first_column + j;
      panel.columns = std::min(panel_width, part.columns - j);
      panel.c = c + column;
      panel.bias = p_.bias != nullptr ? p_.bias + column : nullptr;
      panel.ahead = {};
      find_b(panel, part, first, j);
      copies_a_ ? multiply_strips(panel) : multiply_panel(panel);
    }
    if (is_last) finish(p_, part);
  }

  // Lays out a transposed a in strips, so that each tile reads its own straight through.
  void copy_a(Panel& panel) const {
    float* copy = scratch_.strips.data();
    const Index whole = panel.rows / tile_rows * tile_rows;
    for (Index k = 0; k < panel.depth; ++k) {
      const float* from = panel.a + k * panel.a_depth_step;
      for (Index row = 0; row < panel.rows + widest_vector; row += widest_vector)
        __builtin_prefetch(from + 12 * panel.a_depth_step + row);
      for (Index row = 0; row < whole; row += tile_rows) {
        float* to = copy + row * panel.depth + k * tile_rows;
        std::memcpy(to, from + row, tile_rows * sizeof(float));
      }
      for (Index row = whole; row < panel.rows; ++row)
        copy[whole * panel.depth + k * tile_rows + row - whole] = from[row];
    }
    panel.a = copy;
    panel.a_depth_step = tile_rows;
  }

  static void multiply_strips(Panel strip) {
    for (Index left = strip.rows; left > 0; left -= tile_rows) {
      strip.rows = std::min<Index>(left, tile_rows);
      multiply_panel(strip);
      strip.a += tile_rows * strip.depth;
      strip.c += left > tile_rows ? tile_rows * strip.c_stride : 0;
    }
  }

  // For the panel that starts `j` columns into the part.
  void find_b(Panel& panel, const Region& part, Index first, Index j) const {
    const Index column = part.first_column + j;
    const bool is_first_use = part.first_row == region_.first_row;
    panel.b_stride = round_up(panel.columns, lanes);
    if (p_.packed_b != nullptr) {
      panel.b = p_.packed_b + column * p_.k + first * panel.b_stride;
      // One tile is bound by its loads, so looking ahead slows it unless b comes from memory.
      if (is_first_use && (panel.rows > tile_rows || p_.b_is_far))
        look_ahead(panel, part, first, column);
    } else if (reads_in_place_) {
      panel.b = p_.b.at(first, column);
      panel.b_stride = p_.b.stride;
    } else {
      // If no other rows follow, each panel can take the place of the last.
      float* packed = scratch_.block.data() + (part.rows == region_.rows ? 0 : j * panel.depth);
      if (is_first_use) pack_panel(p_.b, first, panel.depth, column, panel.columns, packed);
      panel.b = packed;
    }
  }

  // A large model's weights come from memory, which takes about as long as their products do.
  void look_ahead(Panel& panel, const Region& part, Index first, Index column) const {
    column += panel_width;
    if (column >= part.first_column + part.columns) {
      first += panel.depth;
      if (first < p_.k) column = part.first_column;
    }
    first = first < p_.k ? first : 0;
    const Index stride = round_up(std::clamp<Index>(p_.n - column, 0, panel_width), lanes);
    if (stride == 0) return;
    const Index bytes = std::min(depth_, p_.k - first) * stride * float_bytes;
    const Index tiles = ceil_div(panel.rows, tile_rows);
    const Index step = std::min(cache_line, ceil_div(bytes, tiles * panel.depth));
    panel.ahead = {p_.packed_b + column * p_.k + first * stride, step, step * panel.depth, tiles};
  }

  const Product<float>& p_;
  const Region& region_;
  LaneScratch& scratch_;
  Index depth_;
  bool reads_in_place_, copies_a_;
};

// A weight's gradient has a term for each row of the batch. With this many, a float32 sum loses the
// later ones, so tiles of c are summed in stretches, whose totals are kept in double.
constexpr Index deep_side = 128;
constexpr Index deep_stretch = 1024;
static_assert(deep_side * deep_side * sizeof(float) <= sizeof(LaneScratch::deep_sums));

bool is_deep(const Product<float>& p) { return p.k > 128 * deep_stretch && p.packed_b == nullptr; }

void multiply_deep_tile(const Product<float>& p, const Region& tile, LaneScratch& scratch) {
  const auto [row, rows, column, columns] = tile;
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
    BlockedProduct(part, {0, rows, 0, columns}, scratch).run();
    add_to_totals(totals, part.c, rows * columns);
  }
  for (Index i = 0; i < rows; ++i) {
    float* c = p.c + (row + i) * p.c_stride + column;
    for (Index j = 0; j < columns; ++j) {
      const float start = p.accumulate ? c[j] : p.bias != nullptr ? p.bias[column + j] : 0;
      c[j] = std::clamp(static_cast<float>(detail::activate(p.activation, start + *totals++)),
                        p.finish.bounds.low, p.finish.bounds.high);
    }
  }
}

HWY_NOINLINE void multiply_deep(const Product<float>& p, const Region& region,
                                LaneScratch& scratch) {
  for (Index i = 0; i < region.rows; i += deep_side) {
    for (Index j = 0; j < region.columns; j += deep_side) {
      multiply_deep_tile(p,
                         {region.first_row + i, std::min(deep_side, region.rows - i),
                          region.first_column + j, std::min(deep_side, region.columns - j)},
                         scratch);
    }
  }
}

// It holds whole panels.
void multiply_region(const Product<float>& p, const Region& region, LaneScratch& scratch) {
  const Index end_column = region.first_column + region.columns;
  if (is_deep(p)) {
    multiply_deep(p, region, scratch);
    return hand_over(p, region);
  }
  if (suits_dots(p)) {
    constexpr std::array by_height{&multiply_by_dots<1>, &multiply_by_dots<2>, &multiply_by_dots<3>,
                                   &multiply_by_dots<4>};
    by_height[region.rows - 1](p, region.first_row, region.first_column, end_column);
    return hand_over(p, region);
  }
  if (p.m == 1 && p.may_skip_zeros && p.packed_b != nullptr && !p.a.transposed && !p.accumulate) {
    Index column = region.first_column;
    // Each panel is a stream from memory, and more of those at once come faster.
    for (; tile_vectors == 2 && column + 4 * panel_width <= end_column; column += 4 * panel_width)
      multiply_sparse_row<8 / tile_vectors>(p, column);
    for (; column + 2 * panel_width <= end_column; column += 2 * panel_width)
      multiply_sparse_row<2>(p, column);
    for (; column < end_column; column += panel_width) multiply_sparse_panel(p, column);
    return hand_over(p, region);
  }
  if (region.columns > 0) BlockedProduct(p, region, scratch).run();
}

}  // namespace

void tuned_product(const Product<float>& p, Threads& threads) {
  if (p.m == 0 || p.n == 0) return;
  const Index parts = threads.count_for(2 * p.m * p.n * p.k);
  if (parts == 1) return multiply_region(p, {0, p.m, 0, p.n}, threads.scratch());
  // Cutting by columns reads and packs each part of b once; cutting by rows keeps each thread's
  // rows in its own cache from one layer to the next.
  const Index panels = ceil_div(p.n, panel_width);
  const bool cuts_evenly = p.n % (parts * panel_width) == 0 || panels >= 8 * parts;
  const bool by_columns =
      p.m < parts * tile_rows || (cuts_evenly && p.packed_b == nullptr && p.m < p.n);
  const Index tasks = std::min(parts, by_columns ? panels : p.m);
  threads.for_each(tasks, [&](Index task, int lane) HWY_ATTR {
    const auto cut = [&](Index at) {
      return by_columns ? std::min(p.n, panels * at / tasks * panel_width) : p.m * at / tasks;
    };
    const Index first = cut(task);
    const Index count = cut(task + 1) - first;
    multiply_region(p, by_columns ? Region{0, p.m, first, count} : Region{first, count, 0, p.n},
                    threads.lane(lane).scratch());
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
  const Index bytes = packed_size(k, n) * bytes_of(float32);
  std::shared_ptr<void> packed = allocate(bytes);
  ask_for_pages_now(packed.get(), bytes);
  pack_matrix(b, k, n, static_cast<float*>(packed.get()));
  return packed;
}

}  // namespace switchyard::detail
#endif
