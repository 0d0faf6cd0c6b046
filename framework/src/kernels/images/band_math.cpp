#include "kernels/images/band_math.hpp"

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

}  // namespace

void scatter_windows(const Windows& windows, const float* terms, bool adds, float* dx) {
  const Windows w = windows;
  for (Index p = 0; p < w.pixels; ++p) {
    for (Index tap = 0; tap < w.tap_count; ++tap, terms += w.channels) {
      float* target = dx + w.origins[p] + w.taps[tap * w.channels];
      Index j = 0;
      for (; j + lanes <= w.channels; j += lanes)
        store(adds ? load(target + j) + load(terms + j) : load(terms + j), target + j);
      // Overlapping partial vectors would stall on each other's stores.
      for (; j < w.channels; ++j) target[j] = adds ? target[j] + terms[j] : terms[j];
    }
  }
}

void choose_greatest(const Pools& pools, const float* z, Bounds bounds, float* y,
                     std::uint8_t* choices) {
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
      store(clamp(best, bounds.low, bounds.high), y + i * filters + j, filters - j);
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

HWY_EXPORT(scatter_windows);
HWY_EXPORT(choose_greatest);
HWY_EXPORT(spread_to_chosen);

void scatter_windows(const Windows& w, const float* terms, bool adds, float* dx) {
  HWY_DYNAMIC_DISPATCH(scatter_windows)(w, terms, adds, dx);
}

void choose_greatest(const Pools& pools, const float* z, Bounds bounds, float* y,
                     std::uint8_t* choices) {
  HWY_DYNAMIC_DISPATCH(choose_greatest)(pools, z, bounds, y, choices);
}

void spread_to_chosen(const Pools& pools, const float* dy, const std::uint8_t* choices, float* dz) {
  HWY_DYNAMIC_DISPATCH(spread_to_chosen)(pools, dy, choices, dz);
}

}  // namespace switchyard::detail
#endif
