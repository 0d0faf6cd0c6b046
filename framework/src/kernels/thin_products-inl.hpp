// Products of very few rows, which are bound by reading b, once for each SIMD target.
#if defined(SWITCHYARD_THIN_PRODUCTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_THIN_PRODUCTS_INL
#undef SWITCHYARD_THIN_PRODUCTS_INL
#else
#define SWITCHYARD_THIN_PRODUCTS_INL
#endif

#include <bit>

#include "kernels/product.hpp"
#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
template <class VectorTag>
HWY_INLINE hn::Vec<hn::Full128<float>> sum_quads(VectorTag /*tag*/, hn::Vec<VectorTag> x) {
  if constexpr (hn::MaxLanes(VectorTag()) == 4) {
    return x;
  } else {
    const hn::Half<VectorTag> half;
    return sum_quads(half, hn::LowerHalf(half, x) + hn::UpperHalf(half, x));
  }
}
#endif

// The sum of each vector's lanes. Four at once share most of the shuffles.
template <int count>
HWY_INLINE std::array<float, count> sum_lanes_of_each(const Floats (&x)[count]) {
  std::array<float, count> sums{};
#if HWY_TARGET != HWY_SCALAR
  const auto paired = [](Floats a, Floats b) HWY_ATTR {
    return hn::InterleaveLower(Tag(), a, b) + hn::InterleaveUpper(Tag(), a, b);
  };
  if constexpr (count == 4) {
    const Floats quads = paired(paired(x[0], x[2]), paired(x[1], x[3]));
    hn::StoreU(sum_quads(Tag(), quads), hn::Full128<float>(), sums.data());
    return sums;
  }
#endif
  for (int i = 0; i < count; ++i) sums[i] = sum_lanes(x[i]);
  return sums;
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
      const std::array<float, width> dots = sum_lanes_of_each(sums[r]);
#pragma GCC unroll 4
      for (int v = 0; v < width; ++v) {
        if (j + v < end_column) p.c[(first_row + r) * p.c_stride + j + v] = dots[v];
      }
    }
  }
}

inline bool suits_dots(const Product<float>& p) {
  return p.b.transposed && !p.a.transposed && p.packed_b == nullptr && p.m <= 4 &&
         p.k >= 4 * lanes && p.bias == nullptr && !p.accumulate &&
         p.activation == FusedActivation::none && p.finish.bounds == Bounds{};
}

// One row is bound by reading b, and after a relu about half of it meets zeros. This reads only the
// rest, for `panels` panels from `column` on. Only the last of b may be narrower than a tile.
template <int panels, int panel_vectors = tile_vectors>
void multiply_sparse_row(const Product<float>& p, Index column) {
  constexpr int vectors = panels * panel_vectors;
  constexpr Index b_stride = panel_vectors * lanes;
  const Index last = std::min(lanes, p.n - column - (vectors - 1) * lanes);
  const auto count_in = [&](int v) { return panels > 1 || v + 1 < vectors ? lanes : last; };
  constexpr Index word = 64;
  Floats sums[vectors];
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v)
    sums[v] = p.bias != nullptr ? load(p.bias + column + v * lanes, count_in(v)) : hn::Zero(Tag());
  for (Index first = 0; first < p.k; first += word) {
    const float* a = p.a.data + first;
    std::uint64_t nonzero = 0;
    for_vectors(std::min(word, p.k - first), [&](Index i, Index n) HWY_ATTR {
      std::array<std::uint8_t, 8> bits{};
      hn::StoreMaskBits(Tag(), hn::Not(load(a + i, n) == hn::Zero(Tag())), bits.data());
      nonzero |= static_cast<std::uint64_t>(bits[0] | bits[1] << 8) << i;
    });
    const float* b = p.packed_b + column * p.k + first * b_stride;
    const Index panel_size = p.k * b_stride;
    for (; nonzero != 0; nonzero &= nonzero - 1) {
      const Index k = std::countr_zero(nonzero);
      const Floats factor = splat(a[k]);
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) {
        sums[v] = hn::MulAdd(
            factor,
            load(b + v / panel_vectors * panel_size + k * b_stride + v % panel_vectors * lanes),
            sums[v]);
      }
    }
  }
#pragma GCC unroll 8
  for (int v = 0; v < vectors; ++v)
    store(clamp(activate(p.activation, sums[v]), p.finish.bounds.low, p.finish.bounds.high),
          p.c + column + v * lanes, count_in(v));
}

template <int vectors = tile_vectors>
void multiply_sparse_panel(const Product<float>& p, Index column) {
  if constexpr (vectors > 1) {
    if (p.n - column <= (vectors - 1) * lanes) return multiply_sparse_panel<vectors - 1>(p, column);
  }
  multiply_sparse_row<1, vectors>(p, column);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
