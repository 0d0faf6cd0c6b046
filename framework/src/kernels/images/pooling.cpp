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

// Output rows `begin` up to `end`, counted over the batch.
void pool_rows(const Pooling& pooling, const float* x, float* y, Index begin, Index end) {
  const Pooling p = pooling;
  const Index row_pitch = p.horizontal.input * p.channels;
  y += begin * p.horizontal.output * p.channels;
  for (Index line = begin; line < end; ++line) {
    const Index image = line / p.vertical.output;
    const Index row = line % p.vertical.output;
    for (Index column = 0; column < p.horizontal.output; ++column, y += p.channels) {
      const auto [first, height, width] = p.patch(image, row, column);
      const Floats share = splat(p.averages ? 1.F / static_cast<float>(height * width) : 1);
      for (Index j = 0; j < p.channels; j += lanes) {
        const Index n = p.channels - j;
        Floats result = p.averages ? splat(0) : load(x + first + j, n);
        for (Index r = 0; r < height; ++r) {
          for (Index c = 0; c < width; ++c) {
            const Floats value = load(x + first + r * row_pitch + c * p.channels + j, n);
            result = p.averages ? result + value : maximum(value, result);
          }
        }
        store(result * share, y + j, n);
      }
    }
  }
}

void unpool_image(const Pooling& pooling, const float* dy, const float* x, const float* y,
                  float* dx, Index image) {
  const Pooling p = pooling;
  const Index row_pitch = p.horizontal.input * p.channels;
  std::fill_n(dx + image * p.image_size(), p.image_size(), 0.F);
  Index output = image * p.vertical.output * p.horizontal.output * p.channels;
  for (Index row = 0; row < p.vertical.output; ++row) {
    for (Index column = 0; column < p.horizontal.output; ++column, output += p.channels) {
      const auto [first, height, width] = p.patch(image, row, column);
      const Floats share = splat(p.averages ? 1.F / static_cast<float>(height * width) : 1);
      for (Index j = 0; j < p.channels; j += lanes) {
        const Index n = p.channels - j;
        Floats unclaimed = load(dy + output + j, n) * share;
        const Floats greatest = p.averages ? splat(0) : load(y + output + j, n);
        for (Index r = 0; r < height; ++r) {
          for (Index c = 0; c < width; ++c) {
            const Index at = first + r * row_pitch + c * p.channels + j;
            Floats term = unclaimed;
            if (!p.averages) {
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
