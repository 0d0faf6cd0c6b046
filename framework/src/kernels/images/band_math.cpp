#include "kernels/images/band_math.hpp"

#include <utility>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/images/band_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

using Integers = hn::RebindToSigned<Tag>;
using Bytes = hn::Rebind<std::uint8_t, Tag>;

template <int pixels>
HWY_INLINE void depthwise_pixels(const Windows& w, Index first, const float* x,
                                 const float* weights, const float* bias, Bounds bounds, float* y) {
  for (Index j = 0; j < w.channels; j += lanes) {
    const Index n = w.channels - j;
    const float* windows[pixels];
    Floats sums[pixels];
    for (int p = 0; p < pixels; ++p) {
      windows[p] = x + w.origins[first + p] + j;
      sums[p] = bias != nullptr ? load(bias + j, n) : splat(0);
    }
    for (Index tap = 0; tap < w.tap_count; ++tap) {
      const Floats weight = load(weights + tap * w.channels + j, n);
#pragma GCC unroll 4
      for (int p = 0; p < pixels; ++p)
        sums[p] = hn::MulAdd(load(windows[p] + w.taps[tap], n), weight, sums[p]);
    }
#pragma GCC unroll 4
    for (int p = 0; p < pixels; ++p)
      store(clamp(sums[p], bounds.low, bounds.high), y + (first + p) * w.channels + j, n);
  }
}

}  // namespace

void depthwise_forward(const Windows& w, const float* x, const float* weights, const float* bias,
                       Bounds bounds, float* y) {
  Index p = 0;
  for (; p + 4 <= w.pixels; p += 4) depthwise_pixels<4>(w, p, x, weights, bias, bounds, y);
  for (; p < w.pixels; ++p) depthwise_pixels<1>(w, p, x, weights, bias, bounds, y);
}

void depthwise_weight_gradient(const Windows& w, const float* x, const float* dy, float* dweights) {
  for (Index j = 0; j < w.channels; j += lanes) {
    const Index n = w.channels - j;
    for (Index tap = 0; tap < w.tap_count; ++tap) {
      float* target = dweights + tap * w.channels + j;
      // Two sums take turns, so that neither waits for its last addition.
      Floats sum = load(target, n);
      Floats other = splat(0);
      for (Index p = 0; p < w.pixels; ++p) {
        const Floats input = load(x + w.origins[p] + w.taps[tap] + j, n);
        sum = std::exchange(other, hn::MulAdd(input, load(dy + p * w.channels + j, n), sum));
      }
      store(sum + other, target, n);
    }
  }
}

void depthwise_input_gradient(const Windows& windows, const float* weights, const float* dy,
                              float* dx) {
  const Windows w = windows;
  for (Index p = 0; p < w.pixels; ++p) {
    for (Index j = 0; j < w.channels; j += lanes) {
      const Index n = w.channels - j;
      const Floats gradient = load(dy + p * w.channels + j, n);
      for (Index tap = 0; tap < w.tap_count; ++tap) {
        float* target = dx + w.origins[p] + w.taps[tap] + j;
        const Floats weight = load(weights + tap * w.channels + j, n);
        store(hn::MulAdd(gradient, weight, load(target, n)), target, n);
      }
    }
  }
}

void scatter_windows(const Windows& windows, const float* terms, float* dx) {
  const Windows w = windows;
  for (Index p = 0; p < w.pixels; ++p) {
    for (Index tap = 0; tap < w.tap_count; ++tap, terms += w.channels) {
      float* target = dx + w.origins[p] + w.taps[tap * w.channels];
      Index j = 0;
      for (; j + lanes <= w.channels; j += lanes)
        store(load(target + j) + load(terms + j), target + j);
      // Overlapping partial vectors would stall on each other's stores.
      for (; j < w.channels; ++j) target[j] += terms[j];
    }
  }
}

void choose_greatest(const Pools& pools, const float* z, float* y, std::uint8_t* choices) {
  const auto [count, area, filters] = pools;
  for (Index i = 0; i < count; ++i, z += area * filters) {
    for (Index j = 0; j < filters; j += lanes) {
      Floats best = load(z + j);
      auto choice = hn::Zero(Integers());
      for (int member = 1; member < area; ++member) {
        const Floats value = load(z + member * filters + j);
        const auto wins = hn::Or(value > best, hn::IsNaN(value));
        best = hn::IfThenElse(wins, value, best);
        choice =
            hn::IfThenElse(hn::RebindMask(Integers(), wins), hn::Set(Integers(), member), choice);
      }
      store(best, y + i * filters + j, filters - j);
      if (choices == nullptr) continue;
      hn::StoreU(hn::DemoteTo(Bytes(), choice), Bytes(), choices + i * choices_stride(filters) + j);
    }
  }
}

void spread_to_chosen(const Pools& pools, const float* dy, const std::uint8_t* choices, float* dz) {
  const auto [count, area, filters] = pools;
  for (Index i = 0; i < count; ++i, dz += area * filters) {
    for (Index j = 0; j < filters; j += lanes) {
      const Floats gradient = load(dy + i * filters + j, filters - j);
      const auto choice =
          hn::PromoteTo(Integers(), hn::LoadU(Bytes(), choices + i * choices_stride(filters) + j));
      for (int member = 0; member < area; ++member) {
        const auto won = hn::RebindMask(Tag(), choice == hn::Set(Integers(), member));
        store(hn::IfThenElseZero(won, gradient), dz + member * filters + j, filters - j);
      }
    }
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(depthwise_forward);
HWY_EXPORT(depthwise_weight_gradient);
HWY_EXPORT(depthwise_input_gradient);
HWY_EXPORT(scatter_windows);
HWY_EXPORT(choose_greatest);
HWY_EXPORT(spread_to_chosen);

void depthwise_forward(const Windows& w, const float* x, const float* weights, const float* bias,
                       Bounds bounds, float* y) {
  HWY_DYNAMIC_DISPATCH(depthwise_forward)(w, x, weights, bias, bounds, y);
}

void depthwise_weight_gradient(const Windows& w, const float* x, const float* dy, float* dweights) {
  HWY_DYNAMIC_DISPATCH(depthwise_weight_gradient)(w, x, dy, dweights);
}

void depthwise_input_gradient(const Windows& w, const float* weights, const float* dy, float* dx) {
  HWY_DYNAMIC_DISPATCH(depthwise_input_gradient)(w, weights, dy, dx);
}

void scatter_windows(const Windows& w, const float* terms, float* dx) {
  HWY_DYNAMIC_DISPATCH(scatter_windows)(w, terms, dx);
}

void choose_greatest(const Pools& pools, const float* z, float* y, std::uint8_t* choices) {
  HWY_DYNAMIC_DISPATCH(choose_greatest)(pools, z, y, choices);
}

void spread_to_chosen(const Pools& pools, const float* dy, const std::uint8_t* choices, float* dz) {
  HWY_DYNAMIC_DISPATCH(spread_to_chosen)(pools, dy, choices, dz);
}

}  // namespace switchyard::detail
#endif
