#include "kernels/images/pooling.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/pooling.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

// Adjacent vectors of channels, of which the last has `last` lanes.
template <bool averages, int vectors>
HWY_INLINE void pool_vectors(const Pooling& p, const Pooling::Patch& patch, Floats start,
                             Floats share, const float* x, float* y, Index last) {
  Floats results[vectors];
#pragma GCC unroll 4
  for (Floats& result : results) result = start;
  for (Index r = 0; r < patch.height; ++r, x += p.horizontal.input * p.channels) {
    for (Index c = 0; c < patch.width; ++c) {
#pragma GCC unroll 4
      for (int v = 0; v < vectors; ++v) {
        const Floats value = load(x + c * p.channels + v * lanes, v + 1 < vectors ? lanes : last);
        results[v] = averages ? results[v] + value : maximum(value, results[v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int v = 0; v < vectors; ++v)
    store(averages ? results[v] * share : results[v], y + v * lanes,
          v + 1 < vectors ? lanes : last);
}

template <bool averages>
HWY_NOINLINE void pool_row(const Pooling& pooling, const float* x, float* y, Index image,
                           Index row) {
  const Pooling p = pooling;
  for (Index column = 0; column < p.horizontal.output; ++column, y += p.channels) {
    const Pooling::Patch patch = p.patch(image, row, column);
    const bool has_zeros = p.count(patch) > patch.height * patch.width;
    const Floats start = splat(averages || has_zeros ? 0 : -std::numeric_limits<float>::infinity());
    const Floats share = splat(averages ? 1.F / static_cast<float>(p.count(patch)) : 1);
    Index j = 0;
    for (; j + 4 * lanes <= p.channels; j += 4 * lanes)
      pool_vectors<averages, 4>(p, patch, start, share, x + patch.first + j, y + j, lanes);
    for (; j < p.channels; j += lanes)
      pool_vectors<averages, 1>(p, patch, start, share, x + patch.first + j, y + j, p.channels - j);
  }
}

// The first of the greatest values takes the gradient, even if it is a zero of the padding.
template <bool averages>
HWY_NOINLINE void unpool_row(const Pooling& pooling, const float* dy, const float* x,
                             const float* y, float* dx, Index image, Index row) {
  const Pooling p = pooling;
  const Index row_pitch = p.horizontal.input * p.channels;
  Index output = (image * p.vertical.output + row) * p.horizontal.output * p.channels;
  for (Index column = 0; column < p.horizontal.output; ++column, output += p.channels) {
    const Pooling::Patch patch = p.patch(image, row, column);
    const Floats share = splat(averages ? 1.F / static_cast<float>(p.count(patch)) : 1);
    Index rows_before_zero = patch.height;
    if (p.pads_with_zeros && patch.width < p.horizontal.size) rows_before_zero = 1;
    if (p.pads_with_zeros && patch.starts_in_padding) rows_before_zero = 0;
    for (Index j = 0; j < p.channels; j += lanes) {
      const Index n = p.channels - j;
      Floats unclaimed = load(dy + output + j, n) * share;
      const Floats greatest = averages ? splat(0) : load(y + output + j, n);
      for (Index r = 0; r < patch.height; ++r) {
        if (!averages && r == rows_before_zero)
          unclaimed = hn::IfThenZeroElse(greatest == splat(0), unclaimed);
        for (Index c = 0; c < patch.width; ++c) {
          const Index at = patch.first + r * row_pitch + c * p.channels + j;
          Floats term = unclaimed;
          if constexpr (!averages) {
            const auto wins = load(x + at, n) == greatest;
            term = hn::IfThenElseZero(wins, unclaimed);
            unclaimed = hn::IfThenZeroElse(wins, unclaimed);
          }
          store(load(dx + at, n) + term, dx + at, n);
        }
      }
    }
  }
}

}  // namespace

// Output rows `begin` up to `end`, counted over the batch.
void pool_rows(const Pooling& p, const float* x, float* y, Index begin, Index end) {
  for (Index line = begin; line < end; ++line) {
    (p.averages ? pool_row<true>
                : pool_row<false>)(p, x, y + line * p.horizontal.output * p.channels,
                                   line / p.vertical.output, line % p.vertical.output);
  }
}

// Rows are cleared as the windows reach them, so that they are still in the cache.
void unpool_image(const Pooling& p, const float* dy, const float* x, const float* y, float* dx,
                  Index image) {
  float* top = dx + image * p.image_size();
  float* cleared = top;
  for (Index row = 0; row < p.vertical.output; ++row) {
    const Index reached = std::min(p.vertical.position(row, p.vertical.size), p.vertical.input);
    cleared = std::fill_n(cleared, top + reached * p.horizontal.input * p.channels - cleared, 0.F);
    (p.averages ? unpool_row<true> : unpool_row<false>)(p, dy, x, y, dx, image, row);
  }
  std::fill(cleared, top + p.image_size(), 0.F);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(pool_rows);
HWY_EXPORT(unpool_image);

void tuned_pooling(const Pooling& p, const float* x, float* y, Threads& threads) {
  threads.for_ranges(p.images * p.vertical.output, 8 * p.image_size() / p.vertical.output,
                     [&](Index begin, Index end) {
                       HWY_DYNAMIC_DISPATCH(pool_rows)(p, x, y, begin, end);
                     });
}

void tuned_pooling_gradient(const Pooling& p, const float* dy, const float* x, const float* y,
                            float* dx, Threads& threads) {
  threads.for_ranges(p.images, 16 * p.image_size(), [&](Index begin, Index end) {
    for (Index image = begin; image < end; ++image)
      HWY_DYNAMIC_DISPATCH(unpool_image)(p, dy, x, y, dx, image);
  });
}

}  // namespace switchyard::detail
#endif
