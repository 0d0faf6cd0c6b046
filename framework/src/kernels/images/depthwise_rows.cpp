#include "kernels/images/depthwise_rows.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/depthwise_rows.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/images/registers-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// Adjacent outputs that are kept in registers, so that an input is loaded once for all of them.
constexpr int tile_pixels = 8;

// A tile, for some channels. Each of its `passes` over an input row takes `taps` taps: all of them
// for the common windows, and one for any other.
struct Tile {
  Index row, column;
  int pixels;
  Index first_channel, end_channel;
  Index first_tap_row, end_tap_row;
};

// Bit i says whether `first + i * step` is within the row.
HWY_INLINE std::uint32_t existing(Index first, Index step, int count, Index width) {
  const Index begin = first >= 0 ? 0 : std::min<Index>(ceil_div(-first, step), count);
  const Index end = first + (count - 1) * step < width
                        ? count
                        : std::max<Index>(ceil_div(width - first, step), 0);
  return ((1U << end) - 1) & ~((1U << begin) - 1);
}

// With `taps` of 1, any window and any number of channels will do. Otherwise there are at least
// `lanes` channels, and the last vector overlaps the one before.
template <int taps, int stride>
struct Shape {
  static constexpr int inputs = (tile_pixels - 1) * stride + taps;

  static HWY_INLINE Floats get(const float* from, Index n) {
    return taps == 1 ? load(from, n) : load(from);
  }
  static HWY_INLINE void put(Floats value, float* to, Index n) {
    taps == 1 ? store(value, to, n) : store(value, to);
  }
  static HWY_INLINE Index start(Index j, Index channels) {
    return taps == 1 ? j : std::min(j, channels - lanes);
  }

  // Calls term(pixel, tap, input) for the inputs of one row that exist.
  template <class Term>
  static HWY_INLINE void for_terms(const float* x, Index offset, Index step, std::uint32_t exists,
                                   Index n, const Term& term) {
    const float* from = x + offset;
    exists = opaque(exists);
#pragma GCC unroll 24
    for (int i = 0; i < inputs; ++i, from = opaque(from + step)) {
      if (HWY_UNLIKELY((exists & 1U << i) == 0)) continue;
      const Floats input = taps == 1 ? get(from, n) : in_register(get(from, n));
#pragma GCC unroll 7
      for (int tap = 0; tap < taps; ++tap) {
        if (i >= tap && (i - tap) % stride == 0 && (i - tap) / stride < tile_pixels)
          term((i - tap) / stride, tap, input);
      }
    }
  }
};

struct Operands {
  DepthwiseRows rows;
  Grid<const float> given;  // The weights, or dy.
  Grid<float> result;
  const float* bias = nullptr;
  Bounds bounds{};
};

template <int taps, int stride>
HWY_NOINLINE void forward_tile(const Operands& operands, const Tile& tile) {
  using S = Shape<taps, stride>;
  const Operands o = operands;
  const Tile t = tile;
  const Window& h = o.rows.horizontal;
  const Index channels = o.rows.channels;
  const Index spacing = taps == 1 ? h.stride : 1;
  const Index left = h.position(t.column, 0);
  const std::uint32_t all_taps = existing(left, spacing, S::inputs, h.input);
  const Index down = o.rows.vertical.dilation * h.input * channels;
  const Index corner =
      (o.rows.vertical.position(t.row, t.first_tap_row) * h.input + left) * channels;
  for (Index next = t.first_channel; next < t.end_channel; next += lanes) {
    const Index j = S::start(next, channels);
    const Index n = channels - j;
    Floats sums[tile_pixels];
    const Floats bias = o.bias != nullptr ? S::get(o.bias + j, n) : splat(0);
#pragma GCC unroll 8
    for (Floats& sum : sums) sum = bias;
    Index offset = corner + j;
    for (Index r = t.first_tap_row; r < t.end_tap_row; ++r, offset += down) {
      for (Index pass = 0; pass < (taps == 1 ? h.size : 1); ++pass) {
        Floats weights[taps];
#pragma GCC unroll 7
        for (int tap = 0; tap < taps; ++tap)
          weights[tap] = S::get(o.given.at(r, pass + tap) + j, n);
        const Index shift = pass * h.dilation;
        S::for_terms(
            o.rows.x, offset + shift * channels, spacing * channels,
            pass == 0 ? all_taps : existing(left + shift, spacing, S::inputs, h.input),
            n, [&](int p, int tap, Floats input) HWY_ATTR __attribute__((always_inline)) {
              sums[p] = hn::MulAdd(input, weights[tap], sums[p]);
            });
      }
    }
    float* y = o.result.at(t.row, t.column) + j;
#pragma GCC unroll 8
    for (int p = 0; p < tile_pixels; ++p, y = opaque(y + o.result.column_step)) {
      if (p >= t.pixels) break;
      S::put(clamp(sums[p], o.bounds.low, o.bounds.high), y, n);
    }
  }
}

template <int taps, int stride>
HWY_NOINLINE void gradient_tile(const Operands& operands, const Tile& tile) {
  using S = Shape<taps, stride>;
  const Operands o = operands;
  const Tile t = tile;
  const Window& h = o.rows.horizontal;
  const Index channels = o.rows.channels;
  const Index spacing = taps == 1 ? h.stride : 1;
  const Index left = h.position(t.column, 0);
  const int used = (t.pixels - 1) * stride + taps;
  const std::uint32_t all_taps = existing(left, spacing, used, h.input);
  const Index down = o.rows.vertical.dilation * h.input * channels;
  const Index corner =
      (o.rows.vertical.position(t.row, t.first_tap_row) * h.input + left) * channels;
  for (Index next = t.first_channel; next < t.end_channel; next += lanes) {
    const Index j = S::start(next, channels);
    const Index n = channels - j;
    const auto is_repeated = hn::FirstN(Tag(), next - j);
    const float* dy = o.given.at(t.row, t.column) + j;
    Floats gradients[tile_pixels];
#pragma GCC unroll 8
    for (int p = 0; p < tile_pixels; ++p, dy = opaque(dy + o.given.column_step))
      gradients[p] = p < t.pixels ? S::get(dy, n) : splat(0);
    Index offset = corner + j;
    for (Index r = t.first_tap_row; r < t.end_tap_row; ++r, offset += down) {
      for (Index pass = 0; pass < (taps == 1 ? h.size : 1); ++pass) {
        Floats sums[taps];
#pragma GCC unroll 7
        for (Floats& sum : sums) sum = splat(0);
        const Index shift = pass * h.dilation;
        S::for_terms(
            o.rows.x, offset + shift * channels, spacing * channels,
            pass == 0 ? all_taps : existing(left + shift, spacing, used, h.input),
            n, [&](int p, int tap, Floats input) HWY_ATTR __attribute__((always_inline)) {
              sums[tap] = hn::MulAdd(input, gradients[p], sums[tap]);
            });
#pragma GCC unroll 7
        for (int tap = 0; tap < taps; ++tap) {
          float* target = o.result.at(r, pass + tap) + j;
          S::put(S::get(target, n) + hn::IfThenZeroElse(is_repeated, sums[tap]), target, n);
        }
      }
    }
  }
}

using TileFunction = void (*)(const Operands&, const Tile&);
struct Variant {
  Index taps, stride;
  TileFunction forward, gradient;
};

template <int taps, int stride>
constexpr Variant variant{taps, stride, forward_tile<taps, stride>, gradient_tile<taps, stride>};

const Variant& variant_for(const DepthwiseRows& rows) {
  // Two taps are a phase of the gradient of a strided convolution.
  static constexpr std::array common{variant<3, 1>, variant<3, 2>, variant<5, 1>, variant<5, 2>,
                                     variant<7, 1>, variant<7, 2>, variant<2, 1>};
  const Window& h = rows.horizontal;
  for (const Variant& v : common) {
    if (v.taps == h.size && v.stride == h.stride && h.dilation == 1 && rows.channels >= lanes)
      return v;
  }
  return variant<1, 1>;
}

void for_each_tile(const Operands& o, TileFunction function) {
  const Window& v = o.rows.vertical;
  const Window& h = o.rows.horizontal;
  // A row that is read many times stays in the first-level cache, for a group of channels. Others
  // had better be read in the order in which they lie.
  constexpr Index room = 10 * Index{1024};
  const Index group = v.size <= 3 * v.stride
                          ? o.rows.channels
                          : std::max<Index>(room / ((v.size + 1) * h.input) / 64, 1) * 64;
  Tile t{};
  for (t.first_channel = 0; t.first_channel < o.rows.channels; t.first_channel += group) {
    t.end_channel = std::min(t.first_channel + group, o.rows.channels);
    for (t.row = o.rows.begin; t.row < o.rows.end; ++t.row) {
      t.first_tap_row = 0;
      t.end_tap_row = v.size;
      while (t.first_tap_row < v.size && v.position(t.row, t.first_tap_row) < 0) ++t.first_tap_row;
      while (t.end_tap_row > 0 && v.position(t.row, t.end_tap_row - 1) >= v.input) --t.end_tap_row;
      for (t.column = 0; t.column < h.output; t.column += tile_pixels) {
        t.pixels = static_cast<int>(std::min<Index>(tile_pixels, h.output - t.column));
        function(o, t);
      }
    }
  }
}

}  // namespace

void depthwise_forward(const DepthwiseRows& rows, const Grid<const float>& weights,
                       const float* bias, Bounds bounds, const Grid<float>& y) {
  for_each_tile({rows, weights, y, bias, bounds}, variant_for(rows).forward);
}

void depthwise_weight_gradient(const DepthwiseRows& rows, const Grid<const float>& dy,
                               const Grid<float>& dweights) {
  for_each_tile({rows, dy, dweights}, variant_for(rows).gradient);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(depthwise_forward);
HWY_EXPORT(depthwise_weight_gradient);

void depthwise_forward(const DepthwiseRows& rows, const Grid<const float>& weights,
                       const float* bias, Bounds bounds, const Grid<float>& y) {
  HWY_DYNAMIC_DISPATCH(depthwise_forward)(rows, weights, bias, bounds, y);
}

void depthwise_weight_gradient(const DepthwiseRows& rows, const Grid<const float>& dy,
                               const Grid<float>& dweights) {
  HWY_DYNAMIC_DISPATCH(depthwise_weight_gradient)(rows, dy, dweights);
}

}  // namespace switchyard::detail
#endif
