// Without their signs, reals order as their bits do, with NaN above infinity. So one integer
// maximum finds all three, at the speed of reading.
#include "kernels/magnitude.hpp"

#include <bit>
#include <cmath>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/magnitude.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

float largest_float(const float* values, Index count) {
  const hn::RebindToSigned<Tag> tag;
  const auto bits = [&](Floats x) HWY_ATTR { return hn::BitCast(tag, hn::Abs(x)); };
  auto largest = hn::Zero(tag);
  Index i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    const float* from = values + i;
    const auto low = hn::Max(bits(load(from)), bits(load(from + lanes)));
    const auto high = hn::Max(bits(load(from + 2 * lanes)), bits(load(from + 3 * lanes)));
    largest = hn::Max(largest, hn::Max(low, high));
  }
  for (; i < count; i += lanes) largest = hn::Max(largest, bits(load(values + i, count - i)));
  return std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(tag, largest)));
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(largest_float);

double largest_magnitude(const void* values, DType dtype, Index count) {
  if (dtype == float32)
    return HWY_DYNAMIC_DISPATCH(largest_float)(static_cast<const float*>(values), count);
  std::uint64_t largest = 0;
  for (Index i = 0; i < count; ++i) {
    const double magnitude = std::abs(static_cast<const double*>(values)[i]);
    largest = std::max(largest, std::bit_cast<std::uint64_t>(magnitude));
  }
  return std::bit_cast<double>(largest);
}

}  // namespace switchyard::detail
#endif
