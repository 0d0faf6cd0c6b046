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

// As tall as the registers allow. Wider tiles load less for each product.
constexpr int tallest(int vectors) { return vectors == tile_vectors ? tile_rows : 14; }
// Targets with narrower vectors always have a whole panel to read in a block of columns.
constexpr bool has_narrow_tiles = panel_width > widest_vector;

// The operands of some columns of one plane.
struct Tiles {
  const float* a = nullptr;
  const float* b = nullptr;
  float* c = nullptr;
  Index depth;
  Index a_block;
  Index b_vector, c_vector;  // From one vector of a row to the next.
  bool accumulate;
  const char* ahead;
  Index ahead_step;  // For every two rows of b.
};

template <int rows, int vectors, bool transposes>
HWY_INLINE void add_terms(const float* a, const float* b, Index b_vector,
                          Floats (&sums)[rows][vectors]) {
  Floats row[vectors];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) row[v] = load(b + v * (has_narrow_tiles ? b_vector : lanes));
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) {
    const Floats factor = splat(a[transposes ? r : r * widest_vector]);
#pragma GCC unroll 4
    for (int v = 0; v < vectors; ++v) sums[r][v] = hn::MulAdd(factor, row[v], sums[r][v]);
  }
}

template <int rows, int vectors, bool transposes>
HWY_INLINE void multiply_tile(Tiles& t, const float* a, float* c) {
  constexpr Index a_step = transposes ? widest_vector : 1;
  Floats sums[rows][vectors];
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    const float* column = opaque(c + v * t.c_vector);
#pragma GCC unroll 14
    for (int r = 0; r < rows; ++r)
      sums[r][v] = t.accumulate ? load(column + r * widest_vector) : splat(0);
  }
  const float* b = t.b;
  for (Index left = t.depth; left > 0; a += t.a_block) {
    const Index steps = transposes ? left : std::min(left, widest_vector);
    const float* from = a;
    const float* end = b + (steps & -2) * widest_vector;
    for (; b != end; from += 2 * a_step, b += 2 * widest_vector) {
      if constexpr (!transposes) {
        __builtin_prefetch(t.ahead, 0, 2);
        if constexpr (vectors == tile_vectors) __builtin_prefetch(t.ahead + cache_line, 0, 2);
        t.ahead += t.ahead_step;
      }
      add_terms<rows, vectors, transposes>(from, b, t.b_vector, sums);
      add_terms<rows, vectors, transposes>(from + a_step, b + widest_vector, t.b_vector, sums);
    }
    left -= steps;
    if (steps % 2 != 0) add_terms<rows, vectors, transposes>(from, b, t.b_vector, sums);
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v) {
    float* column = opaque(c + v * t.c_vector);
#pragma GCC unroll 14
    for (int r = 0; r < rows; ++r) store(sums[r][v], column + r * widest_vector);
  }
}

template <class Doubles = hn::ScalableTag<double>>
HWY_INLINE Floats splat_pair(const float* from) {
  double pair = 0;
  std::memcpy(&pair, from, sizeof(pair));
  return hn::BitCast(Tag(), hn::Set(Doubles(), pair));
}

// A tile one vector wide would wait for a load before each product. This one takes two terms at
// once, in adjacent lanes, for the even and for the odd columns. The depth is even.
template <int rows>
HWY_INLINE void multiply_pairs(const Tiles& t, const float* a, float* c) {
  Floats even[rows];
  Floats odd[rows];
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) even[r] = odd[r] = splat(0);
  const float* b = t.b;
  for (Index left = t.depth; left > 0; left -= widest_vector, a += t.a_block) {
    const float* end = a + std::min(left, widest_vector);
    for (const float* from = a; from != end; from += 2, b += 2 * widest_vector) {
      const Floats first = load(b);
      const Floats second = load(b + widest_vector);
      const Floats for_even = hn::OddEven(hn::Reverse2(Tag(), second), first);
      const Floats for_odd = hn::OddEven(second, hn::Reverse2(Tag(), first));
#pragma GCC unroll 14
      for (int r = 0; r < rows; ++r) {
        const Floats factors = splat_pair(from + r * widest_vector);
        even[r] = hn::MulAdd(factors, for_even, even[r]);
        odd[r] = hn::MulAdd(factors, for_odd, odd[r]);
      }
    }
  }
#pragma GCC unroll 14
  for (int r = 0; r < rows; ++r) {
    const Floats sum =
        hn::OddEven(odd[r], even[r]) + hn::Reverse2(Tag(), hn::OddEven(even[r], odd[r]));
    store(t.accumulate ? sum + load(c + r * widest_vector) : sum, c + r * widest_vector);
  }
}

// `count` tiles, from row `first` on.
template <int rows, int vectors>
HWY_NOINLINE void multiply_tiles(Tiles& tiles, Index first, Index count) {
  Tiles t = tiles;
  for (Index row = first; row < first + count * rows; row += rows) {
    if constexpr (vectors == 1) {
      if (t.depth % 2 == 0) {
        multiply_pairs<rows>(t, t.a + row * widest_vector, t.c + row * widest_vector);
        continue;
      }
    }
    multiply_tile<rows, vectors, false>(t, t.a + row * widest_vector, t.c + row * widest_vector);
  }
  tiles.ahead = t.ahead;
}

// In tiles of nearly equal height.
template <int vectors>
struct Rows {
  template <int... heights>
  static constexpr auto by_height(std::integer_sequence<int, heights...> /*heights*/) {
    return std::array{&multiply_tiles<heights + 1, vectors>...};
  }

  static void multiply(Tiles& t, Index rows) {
    static constexpr auto table = by_height(std::make_integer_sequence<int, tallest(vectors)>());
    const auto tiles = static_cast<int>(ceil_div(rows, tallest(vectors)));
    const int height = static_cast<int>(rows) / tiles;
    const int taller = static_cast<int>(rows) % tiles;
    if (taller > 0) table[height](t, 0, taller);
    table[height - 1](t, taller * (height + 1), tiles - taller);
  }
};

// A tile must lie in one block of the columns of a.
template <int vectors>
struct TransposedRows {
  template <int rows>
  static HWY_NOINLINE void tile(Tiles t, Index first) {
    const float* a = t.a + first / widest_vector * t.a_block + first % widest_vector;
    multiply_tile<rows, vectors, true>(t, a, t.c + first * widest_vector);
  }

  static void multiply(Tiles& t, Index rows) {
    for (Index row = 0; row < rows; row += widest_vector) {
      if constexpr (tallest(vectors) >= 8) {
        tile<8>(t, row);
        tile<8>(t, row + 8);
      } else {
        tile<6>(t, row);
        tile<5>(t, row + 6);
        tile<5>(t, row + 11);
      }
    }
  }
};

// Takes as many of `columns` as one width of tile does, and returns how many.
template <template <int> class Method, int vectors = tile_vectors>
HWY_INLINE Index multiply_columns(Tiles& t, Index rows, Index columns) {
  if constexpr (has_narrow_tiles && vectors > 1) {
    if (columns <= (vectors - 1) * lanes)
      return multiply_columns<Method, vectors / 2>(t, rows, columns);
  }
  Method<vectors>::multiply(t, rows);
  return vectors * lanes;
}

template <template <int> class Method>
HWY_INLINE void multiply_all(const PlaneProducts& p, Index ahead_step) {
  const auto vector_step = [](const Planes& m) {
    return has_narrow_tiles ? m.block_size() : lanes;
  };
  Tiles t{.depth = p.b.rows,
          .a_block = p.a.block_size(),
          .b_vector = vector_step(p.b),
          .c_vector = vector_step(p.c),
          .accumulate = p.accumulate,
          .ahead = reinterpret_cast<const char*>(p.upcoming.size > 0 ? p.upcoming.data : p.b.data),
          .ahead_step = ahead_step};
  for (Index plane = 0; plane < p.planes; ++plane) {
    t.a = p.a.data + plane * p.a.stride;
    for (Index column = 0; column < p.c.columns;) {
      t.b = p.b.at(0, column) + plane * p.b.stride;
      t.c = p.c.at(0, column) + plane * p.c.stride;
      column += multiply_columns<Method>(t, p.c.rows, p.c.columns - column);
    }
  }
}

}  // namespace

void multiply_planes(const PlaneProducts& p) {
  const Index tiles = ceil_div(p.c.columns, panel_width) * ceil_div(p.c.rows, tile_rows);
  const Index steps = p.planes * tiles * ceil_div(p.b.rows, 2);
  multiply_all<Rows>(p, std::min(p.upcoming.size * Index{sizeof(float)} / steps, 2 * cache_line));
}

void multiply_transposed_planes(const PlaneProducts& p) { multiply_all<TransposedRows>(p, 0); }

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
