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
                                 const float* weights, const float* bias, float* y) {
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
    for (int p = 0; p < pixels; ++p) store(sums[p], y + (first + p) * w.channels + j, n);
  }
}

}  // namespace

void depthwise_forward(const Windows& w, const float* x, const float* weights, const float* bias,
                       float* y) {
  Index p = 0;
  for (; p + 4 <= w.pixels; p += 4) depthwise_pixels<4>(w, p, x, weights, bias, y);
  for (; p < w.pixels; ++p) depthwise_pixels<1>(w, p, x, weights, bias, y);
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

void winograd_weights(const float* weights, const Planes& planes) {
  const Planes p = planes;
  const auto expand = [](Floats a, Floats b, Floats c) HWY_ATTR {
    return std::array{a, (a + c + b) * splat(0.5), (a + c - b) * splat(0.5), c};
  };
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const auto tap = [&](int t) HWY_ATTR {
        return load(weights + (t * p.rows + row) * p.columns + j, p.columns - j);
      };
      const std::array columns{expand(tap(0), tap(3), tap(6)), expand(tap(1), tap(4), tap(7)),
                               expand(tap(2), tap(5), tap(8))};
      for (int r = 0; r < 4; ++r) {
        const auto values = expand(columns[0][r], columns[1][r], columns[2][r]);
        for (int c = 0; c < 4; ++c)
          store(values[c], p.data + (4 * r + c) * p.stride + row * p.row_stride() + j);
      }
    }
  }
}

void winograd_inputs(const float* x, const Index* origins, Index row_pitch, const Planes& planes) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      Floats mixed[4][4];
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) {
        const float* top = x + origins[4 * row] + c * p.columns + j;
        const Floats second = load(top + row_pitch, n);
        const Floats third = load(top + 2 * row_pitch, n);
        mixed[0][c] = load(top, n) - third;
        mixed[1][c] = second + third;
        mixed[2][c] = third - second;
        mixed[3][c] = second - load(top + 3 * row_pitch, n);
      }
#pragma GCC unroll 4
      for (int r = 0; r < 4; ++r) {
        float* target = p.data + 4 * r * p.stride + row * p.row_stride() + j;
        store(mixed[r][0] - mixed[r][2], target);
        store(mixed[r][1] + mixed[r][2], target + p.stride);
        store(mixed[r][2] - mixed[r][1], target + 2 * p.stride);
        store(mixed[r][1] - mixed[r][3], target + 3 * p.stride);
      }
    }
  }
}

void winograd_outputs(const Planes& planes, const float* bias, const Index* targets, float* y) {
  const Planes p = planes;
  for (Index row = 0; row < p.rows; ++row) {
    for (Index j = 0; j < p.columns; j += lanes) {
      const Index n = p.columns - j;
      Floats mixed[2][4];
#pragma GCC unroll 4
      for (int c = 0; c < 4; ++c) {
        const float* top = p.data + c * p.stride + row * p.row_stride() + j;
        const Floats second = load(top + 4 * p.stride);
        const Floats third = load(top + 8 * p.stride);
        mixed[0][c] = load(top) + second + third;
        mixed[1][c] = second - third - load(top + 12 * p.stride);
      }
      const Floats start = bias != nullptr ? load(bias + j, n) : splat(0);
#pragma GCC unroll 2
      for (int r = 0; r < 2; ++r) {
        const Index left = targets[4 * row + 2 * r];
        const Index right = targets[4 * row + 2 * r + 1];
        const Floats shared = start + mixed[r][1];
        if (left >= 0) store(shared + mixed[r][2] + mixed[r][0], y + left + j, n);
        if (right >= 0) store(shared - mixed[r][2] - mixed[r][3], y + right + j, n);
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
HWY_EXPORT(winograd_weights);
HWY_EXPORT(winograd_inputs);
HWY_EXPORT(winograd_outputs);

void depthwise_forward(const Windows& w, const float* x, const float* weights, const float* bias,
                       float* y) {
  HWY_DYNAMIC_DISPATCH(depthwise_forward)(w, x, weights, bias, y);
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

void winograd_weights(const float* weights, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_weights)(weights, planes);
}

void winograd_inputs(const float* x, const Index* origins, Index row_pitch, const Planes& planes) {
  HWY_DYNAMIC_DISPATCH(winograd_inputs)(x, origins, row_pitch, planes);
}

void winograd_outputs(const Planes& planes, const float* bias, const Index* targets, float* y) {
  HWY_DYNAMIC_DISPATCH(winograd_outputs)(planes, bias, targets, y);
}

}  // namespace switchyard::detail
#endif
