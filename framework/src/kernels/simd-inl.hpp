// Helpers for Highway kernels, compiled once for each SIMD target. Highway's own Exp, Log and Max
// mishandle NaN and infinity, which would make a diverged model look healthy; these do not.
#if defined(SWITCHYARD_SIMD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_SIMD_INL
#undef SWITCHYARD_SIMD_INL
#else
#define SWITCHYARD_SIMD_INL
#endif

#include <hwy/highway.h>

#include <array>
#include <cstring>
#include <limits>

#include "kernels/vector_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Floats = hn::Vec<Tag>;
inline constexpr Index lanes = hn::MaxLanes(Tag());

HWY_INLINE Floats splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Floats value, float* to) { hn::StoreU(value, Tag(), to); }

// The first `count` lanes, touching no memory beyond them. The other lanes load as zero.
HWY_INLINE Floats load(const float* from, Index count) {
  if (count >= lanes) return load(from);
#if HWY_MEM_OPS_MIGHT_FAULT
  std::array<float, lanes> buffer{};
  std::memcpy(buffer.data(), from, count * sizeof(float));
  return load(buffer.data());
#else
  return hn::MaskedLoad(hn::FirstN(Tag(), count), Tag(), from);
#endif
}

HWY_INLINE void store(Floats value, float* to, Index count) {
  if (count >= lanes) return store(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT || HWY_TARGET == HWY_AVX2  // AVX2's masked store is slow on AMD.
  std::array<float, lanes> buffer{};
  store(value, buffer.data());
  for (Index i = 0; i < count; ++i) to[i] = buffer[i];
#else
  hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
#endif
}

// Calls body(offset, count) over [0, size), where count is `lanes` but for the last call.
template <class Body>
HWY_INLINE void for_vectors(Index size, const Body& body) {
  Index i = 0;
  for (; i + lanes <= size; i += lanes) body(i, lanes);
  if (i < size) body(i, size - i);
}

HWY_INLINE float sum_lanes(Floats x) { return hn::GetLane(hn::SumOfLanes(Tag(), x)); }

// How many terms a lane sums in float32 before they join a total in double.
inline constexpr Index block_length = 256;

// Calls body(begin, end) over [0, size), on blocks of whole vectors but for the last.
template <class Body>
HWY_INLINE void for_blocks(Index size, const Body& body) {
  for (Index i = 0; i < size; i += block_length * lanes)
    body(i, std::min(size, i + block_length * lanes));
}

// The sum over the vectors of [0, size), where add(sums, offset, count) adds one to `sums`.
template <class Add>
HWY_INLINE float sum_in_blocks(Index size, const Add& add) {
  double total = 0;
  for_blocks(
      size, [&](Index begin, Index end) HWY_ATTR __attribute__((always_inline)) {
        Floats sums = splat(0);
        for_vectors(
            end - begin, [&](Index i, Index n) HWY_ATTR
            __attribute__((always_inline)) { sums = add(sums, begin + i, n); });
        total += sum_lanes(sums);
      });
  return static_cast<float>(total);
}

HWY_INLINE Floats relu(Floats x) { return hn::IfThenZeroElse(x < hn::Zero(Tag()), x); }
HWY_INLINE Floats maximum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
}
HWY_INLINE Floats minimum(Floats a, Floats b) {
  return hn::IfThenElse(hn::Or(a < b, hn::IsNaN(a)), a, b);
}

// NaN passes through.
HWY_INLINE Floats clamp(Floats x, float low, float high) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128
  return hn::Min(splat(high), hn::Max(splat(low), x));  // These give their second operand for NaN.
#else
  x = hn::IfThenElse(x < splat(low), splat(low), x);
  return hn::IfThenElse(x > splat(high), splat(high), x);
#endif
}

// exp(x) as scale * (1 + rest), where scale is a power of two, for x in [-87, 88].
struct ExpParts {
  // For NEON, g++ would make an implicit constructor without the target's attributes.
  HWY_INLINE ExpParts() {}

  Floats scale, rest;
};

// Each operation waits on the one before. With those of several vectors side by side, the CPU has
// other work in sight meanwhile.
template <int count>
HWY_INLINE void exp_parts(const Floats* x, ExpParts* parts) {
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias.
  const Floats rounder = splat(0x1.8p23F + 127);
  Floats r[count], series[count];
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) {
    const Floats shifted = hn::MulAdd(x[i], splat(1.44269504F), rounder);
    const Floats n = shifted - rounder;
    // ln 2 in two parts, the first short enough for its product to be exact.
    r[i] = hn::NegMulAdd(n, splat(0x1.7f7d1cp-20F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x[i]));
    parts[i].scale =
        hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Tag>(), shifted)));
    series[i] = splat(1.F / 5040);
  }
#pragma GCC unroll 5
  for (const float factor : {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F}) {
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) series[i] = hn::MulAdd(series[i], r[i], splat(factor));
  }
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) parts[i].rest = hn::MulAdd(series[i], r[i] * r[i], r[i]);
}

HWY_INLINE ExpParts exp_parts(Floats x) {
  ExpParts parts;
  exp_parts<1>(&x, &parts);
  return parts;
}

// exp, tanh and sigmoid are within 4 units in the last place; exp is 0 below -86.
HWY_INLINE Floats exp(Floats x) {
  // Taking a factor of e out keeps the scale finite right up to the overflow.
  const auto is_high = x > splat(64);
  const auto [scale, rest] = exp_parts(clamp(hn::IfThenElse(is_high, x - splat(1), x), -87, 88));
  const Floats y = hn::MulAdd(scale, rest, scale);
  return hn::IfThenZeroElse(x < splat(-86), hn::IfThenElse(is_high, y * splat(2.71828183F), y));
}

// tanh and sigmoid, each as what comes before exp_parts and what comes after.
HWY_INLINE Floats tanh_exponent(Floats x) { return clamp(x + x, -20, 20); }
HWY_INLINE Floats tanh_of(const ExpParts& parts) {
  const Floats expm1 = hn::MulAdd(parts.scale, parts.rest, parts.scale - splat(1));
  return expm1 / (expm1 + splat(2));
}
HWY_INLINE Floats sigmoid_exponent(Floats x) { return clamp(hn::Neg(x), -87, 88); }
HWY_INLINE Floats sigmoid_of(const ExpParts& parts) {
  return splat(1) / (hn::MulAdd(parts.scale, parts.rest, parts.scale) + splat(1));
}

HWY_INLINE Floats tanh(Floats x) { return tanh_of(exp_parts(tanh_exponent(x))); }
// Below -88 it is 0 or a denormal.
HWY_INLINE Floats sigmoid(Floats x) { return sigmoid_of(exp_parts(sigmoid_exponent(x))); }

// Calls take(i, count, tanh of the `count` values from x[i] on) for each vector of `x`.
template <class Take>
HWY_INLINE void for_tanh_vectors(const float* x, Index size, const Take& take) {
  constexpr int together = 4;
  Index first = 0;
  for (; first + together * lanes <= size; first += together * lanes) {
    Floats exponents[together];
    ExpParts parts[together];
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) exponents[i] = tanh_exponent(load(x + first + i * lanes));
    exp_parts<together>(exponents, parts);
#pragma GCC unroll 4
    for (int i = 0; i < together; ++i) take(first + i * lanes, lanes, tanh_of(parts[i]));
  }
  for (; first < size; first += lanes) {
    const Index count = std::min<Index>(lanes, size - first);
    take(first, count, tanh(load(x + first, count)));
  }
}

HWY_INLINE Floats activate(FusedActivation activation, Floats x) {
  if (activation == FusedActivation::relu) return relu(x);
  if (activation == FusedActivation::tanh) return tanh(x);
  return activation == FusedActivation::sigmoid ? sigmoid(x) : x;
}

HWY_INLINE Floats activation_gradient(FusedActivation activation, Floats dy, Floats y) {
  if (activation == FusedActivation::relu) return hn::IfThenElseZero(y > hn::Zero(Tag()), dy);
  if (activation == FusedActivation::tanh) return dy * hn::NegMulAdd(y, y, splat(1));
  return activation == FusedActivation::sigmoid ? dy * y * (splat(1) - y) : dy;
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
