#include "kernels/attention/blocks.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/blocks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/tile-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

using namespace attention_blocks;

static_assert(grain % lanes == 0);

constexpr float hidden = -std::numeric_limits<float>::infinity();

// 2 to the power of x <= 0, within 3 units in the last place. NaN passes through.
HWY_INLINE Floats power_of_two(Floats x) {
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats shifted = x + rounder;
  const Floats r = x - (shifted - rounder);
  Floats series = hn::MulAdd(splat(0.00132647715F), r, splat(0.00967152844F));
  series = hn::MulAdd(series, r, splat(0.0555073378F));
  series = hn::MulAdd(series, r, splat(0.240222418F));
  series = hn::MulAdd(series, r, splat(0.693146977F));
  series = hn::MulAdd(series, r, splat(1));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted));
  return hn::IfThenZeroElse(x < splat(-125), series * hn::BitCast(Tag(), exponent));
}

HWY_INLINE void transpose_square([[maybe_unused]] Floats (&square)[lanes]) {
#if HWY_TARGET != HWY_SCALAR
#pragma GCC unroll 4
  for (Index round = 1; round < lanes; round *= 2) {
    Floats next[lanes];
#pragma GCC unroll 8
    for (Index i = 0; i < lanes / 2; ++i) {
      next[i] = hn::ConcatEven(Tag(), square[2 * i + 1], square[2 * i]);
      next[lanes / 2 + i] = hn::ConcatOdd(Tag(), square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < lanes; ++i) square[i] = next[i];
  }
#endif
}

// It may miss a NaN, which then reaches the sum through its own weight.
HWY_INLINE Floats column_peak(const float* scores, Index keys, Floats peak) {
  Floats peaks[4] = {peak, peak, peak, peak};
  Index key = 0;
  for (; key + 4 <= keys; key += 4) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i)
      peaks[i] = hn::Max(peaks[i], load(scores + (key + i) * query_stride));
  }
  for (; key < keys; ++key) peaks[0] = hn::Max(peaks[0], load(scores + key * query_stride));
  return hn::Max(hn::Max(peaks[0], peaks[1]), hn::Max(peaks[2], peaks[3]));
}

}  // namespace

void transpose_rows(Rows<const float> from, Size size, float factor, Rows<float> to) {
  for (Index row = 0; row < size.rows; row += lanes) {
    for (Index column = 0; column < size.columns; column += lanes) {
      const Index height = size.rows - row;
      const Index width = size.columns - column;
      Floats square[lanes];
#pragma GCC unroll 16
      for (Index i = 0; i < lanes; ++i)
        square[i] = i < height ? load(from[row + i] + column, width) * splat(factor) : splat(0);
      transpose_square(square);
#pragma GCC unroll 16
      for (Index i = 0; i < lanes; ++i) {
        if (i < width) store(square[i], to[column + i] + row);
      }
    }
  }
}

void pack_rows(Rows<const float> from, Size size, const float* factors, Rows<float> to) {
  for (Index row = 0; row < size.rows; ++row) {
    const Floats factor = splat(factors != nullptr ? factors[row] : 1);
    for_vectors(size.columns, [&](Index j, Index n) HWY_ATTR {
      store(load(from[row] + j, n) * factor, to[row] + j);
    });
  }
}

void unpack_rows(Rows<const float> from, Size size, const float* factors, Rows<float> to) {
  for (Index row = 0; row < size.rows; ++row) {
    const Floats factor = splat(factors != nullptr ? factors[row] : 1);
    for_vectors(size.columns, [&](Index j, Index n) HWY_ATTR {
      store(load(from[row] + j) * factor, to[row] + j, n);
    });
  }
}

void dot_each_row(Rows<const float> a, Rows<const float> b, Size size, float* dots) {
  for (Index row = 0; row < size.rows; ++row) {
    Floats sums = splat(0);
    for (Index j = 0; j < size.columns; j += lanes) {
      const Index n = size.columns - j;
      sums = hn::MulAdd(load(a[row] + j, n), load(b[row] + j, n), sums);
    }
    dots[row] = sum_lanes(sums);
  }
}

void multiply_blocks(Rows<const float> a, Left left, Rows<const float> b, Index depth,
                     Rows<float> c, Size size, bool accumulates) {
  Panel panel{};
  panel.rows = size.rows;
  panel.depth = depth;
  panel.a = a.data;
  panel.a_row_step = left == Left::plain ? a.stride : 1;
  panel.a_depth_step = left == Left::plain ? 1 : a.stride;
  panel.b_stride = b.stride;
  panel.c_stride = c.stride;
  panel.accumulate = accumulates;
  const Index vectors = ceil_div(size.columns, lanes);
  const Index panels = ceil_div(vectors, tile_vectors);
  for (Index i = 0; i < panels; ++i) {
    const Index first = vectors * i / panels * lanes;
    panel.columns = vectors * (i + 1) / panels * lanes - first;
    panel.b = b.data + first;
    panel.c = c.data + first;
    multiply_panel(panel);
  }
}

void hide_outside_band(float* scores, Size size, Index first, Index last) {
  for (Index key = 0; key < size.rows; ++key) {
    if (first + key <= 0 && last + key >= size.columns - 1) continue;
    const Floats low = splat(static_cast<float>(first + key));
    const Floats high = splat(static_cast<float>(last + key));
    for (Index j = 0; j < size.columns; j += lanes) {
      float* at = scores + key * query_stride + j;
      const Floats column = hn::Iota(Tag(), 0) + splat(static_cast<float>(j));
      store(hn::IfThenElse(hn::Or(column<low, column> high), splat(hidden), load(at)), at);
    }
  }
}

void hide_scores(float* scores, Size size, Rows<const float> allowed) {
  for (Index key = 0; key < size.rows; ++key) {
    for (Index j = 0; j < size.columns; j += lanes) {
      float* at = scores + key * query_stride + j;
      store(hn::IfThenElse(load(allowed[key] + j) == splat(0), splat(hidden), load(at)), at);
    }
  }
}

void booleans_to_floats(Rows<const std::uint8_t> from, Size size, Rows<float> to) {
  for (Index row = 0; row < size.rows; ++row) {
    const std::uint8_t* HWY_RESTRICT in = from[row];
    float* HWY_RESTRICT out = to[row];
    for (Index j = 0; j < size.columns; ++j) out[j] = in[j];
  }
}

// A plain loop, since Highway has no 64-bit product and compilers vectorise this one.
void draw_factors(DropoutDraws draws, Index query_step, Size size, Rows<float> to) {
  const std::uint32_t least = draws.threshold();
  const auto kept = static_cast<float>(draws.kept_factor());
  for (Index query = 0; query < size.columns; ++query) {
    const Index position = draws.position + query * query_step;
    const Index odd = position % 2;
    const Index pairs = ceil_div(size.rows + odd, 2);
    float* out = to[query] - odd;
    for (Index i = 0; i < pairs; ++i) {
      const std::uint64_t bits = mix(draws.key, position - odd + 2 * i);
      out[2 * i] = static_cast<std::uint32_t>(bits) >= least ? kept : 0;
      out[2 * i + 1] = static_cast<std::uint32_t>(bits >> 32) >= least ? kept : 0;
    }
  }
}

void advance_softmax(float* scores, Size size, const float* kept, const RunningSoftmax& softmax) {
  for (Index j = 0; j < size.columns; j += lanes) {
    const Floats before = load(softmax.peaks + j);
    const Floats peak = column_peak(scores + j, size.rows, before);
    Floats sum = splat(0);
    for (Index at = j; at < size.rows * query_stride; at += query_stride) {
      const Floats weight = power_of_two(load(scores + at) - peak);
      sum = sum + weight;
      store(kept != nullptr ? weight * load(kept + at) : weight, scores + at);
    }
    const Floats decay = power_of_two(before - peak);
    store(peak, softmax.peaks + j);
    store(decay, softmax.decays + j);
    store(hn::MulAdd(load(softmax.sums + j), decay, sum), softmax.sums + j);
  }
}

void softmax_gradient(float* scores, float* slopes, Size size, const float* kept,
                      const float* peaks, const float* means) {
  for (Index j = 0; j < size.columns; j += lanes) {
    const Floats peak = load(peaks + j);
    const Floats mean = load(means + j);
    for (Index at = j; at < size.rows * query_stride; at += query_stride) {
      const Floats weight = power_of_two(load(scores + at) - peak);
      const Floats slope = load(slopes + at);
      store(weight * ((kept != nullptr ? slope * load(kept + at) : slope) - mean), slopes + at);
      store(kept != nullptr ? weight * load(kept + at) : weight, scores + at);
    }
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(transpose_rows);
HWY_EXPORT(pack_rows);
HWY_EXPORT(unpack_rows);
HWY_EXPORT(dot_each_row);
HWY_EXPORT(multiply_blocks);
HWY_EXPORT(hide_outside_band);
HWY_EXPORT(hide_scores);
HWY_EXPORT(booleans_to_floats);
HWY_EXPORT(draw_factors);
HWY_EXPORT(advance_softmax);
HWY_EXPORT(softmax_gradient);

namespace attention_blocks {

void transpose(Rows<const float> from, Size size, float factor, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(transpose_rows)(from, size, factor, to);
}

void pack(Rows<const float> from, Size size, const float* factors, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(pack_rows)(from, size, factors, to);
}

void unpack(Rows<const float> from, Size size, const float* factors, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(unpack_rows)(from, size, factors, to);
}

void dot_rows(Rows<const float> a, Rows<const float> b, Size size, float* dots) {
  HWY_DYNAMIC_DISPATCH(dot_each_row)(a, b, size, dots);
}

void multiply(Rows<const float> a, Left left, Rows<const float> b, Index depth, Rows<float> c,
              Size size, bool accumulates) {
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(a, left, b, depth, c, size, accumulates);
}

void hide_outside_band(float* scores, Size size, Index first, Index last) {
  HWY_DYNAMIC_DISPATCH(hide_outside_band)(scores, size, first, last);
}

void hide(float* scores, Size size, Rows<const float> allowed) {
  HWY_DYNAMIC_DISPATCH(hide_scores)(scores, size, allowed);
}

void booleans_to_floats(Rows<const std::uint8_t> from, Size size, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(booleans_to_floats)(from, size, to);
}

void draw_factors(DropoutDraws draws, Index query_step, Size size, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(draw_factors)(draws, query_step, size, to);
}

void advance_softmax(float* scores, Size size, const float* kept, const RunningSoftmax& softmax) {
  HWY_DYNAMIC_DISPATCH(advance_softmax)(scores, size, kept, softmax);
}

void softmax_gradient(float* scores, float* slopes, Size size, const float* kept,
                      const float* peaks, const float* means) {
  HWY_DYNAMIC_DISPATCH(softmax_gradient)(scores, slopes, size, kept, peaks, means);
}

}  // namespace attention_blocks
}  // namespace switchyard::detail
#endif
