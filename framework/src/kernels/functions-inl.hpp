// The rarer functions of float32 vectors, compiled once for each SIMD target. They treat NaN and
// infinity as <cmath> does.
#if defined(SWITCHYARD_FUNCTIONS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_FUNCTIONS_INL
#undef SWITCHYARD_FUNCTIONS_INL
#else
#define SWITCHYARD_FUNCTIONS_INL
#endif

#include <hwy/contrib/math/math-inl.h>

#include "kernels/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

inline constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats log(Floats x) {
  Floats y = hn::IfThenElse(x < splat(infinity), hn::Log(Tag(), x), x);
  y = hn::IfThenElse(x < splat(std::numeric_limits<float>::min()), splat(-infinity), y);
  return hn::IfThenElse(x < hn::Zero(Tag()), splat(std::numeric_limits<float>::quiet_NaN()), y);
}

// The quotient makes up for what rounding took from 1 + x.
HWY_INLINE Floats log1p(Floats x) {
  const Floats sum = x + splat(1);
  return hn::IfThenElse(hn::Or(sum == splat(1), x == splat(infinity)), x,
                        log(sum) * (x / (sum - splat(1))));
}

HWY_INLINE Floats expm1(Floats x) {
  const auto [scale, rest] = exp_parts(clamp(x, -87, 64));
  return hn::IfThenElse(x > splat(64), exp(x), hn::MulAdd(scale, rest, scale - splat(1)));
}

HWY_INLINE Floats softplus(Floats x) {
  return relu(x) + hn::Log1p(Tag(), exp(hn::Neg(hn::Abs(x))));
}

// From exp(|x| / 2), since exp(|x|) overflows before cosh does.
HWY_INLINE Floats cosh(Floats x) {
  const Floats root = exp(hn::Abs(x) * splat(0.5F));
  return hn::MulAdd(splat(0.5F) * root, root, splat(0.5F) / (root * root));
}

HWY_INLINE Floats sinh(Floats x) {
  const Floats grown = expm1(hn::Abs(x));
  const Floats small = splat(0.5F) * (grown + grown / (grown + splat(1)));
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) < splat(20), small, cosh(x)), x);
}

HWY_INLINE Floats arctan(Floats x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Atan(Tag(), clamp(x, -1e30F, 1e30F)));
}

// Zero and NaN pass through.
HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Abs(x) > hn::Zero(Tag()), hn::CopySign(splat(1), x), x);
}

// Within 5e-7 of its value: a minimax fit of x P(x^2) / Q(x^2), up to where erf rounds to 1.
HWY_INLINE Floats erf(Floats x) {
  const Floats square = x * x;
  Floats p = splat(2.06646951e-6F);
  for (const float c : {2.85062997e-4F, 3.73837631e-3F, 0.0526681766F, 0.189667508F, 1.12837911F})
    p = hn::MulAdd(p, square, splat(c));
  Floats q = splat(3.82700237e-5F);
  for (const float c : {1.15738367e-3F, 0.0149143375F, 0.113819249F, 0.501421213F, 1.F})
    q = hn::MulAdd(q, square, splat(c));
  const Floats y = clamp(x * p / q, -1, 1);
  return hn::IfThenElse(square > splat(3.9F * 3.9F), hn::CopySign(splat(1), x), y);
}

// `fast`, but `exact` of the operands in lanes that lie outside the domain of the vector code.
inline HWY_NOINLINE Floats mended(Floats fast, hn::Mask<Tag> is_inside, Floats a, Floats b,
                                  double (*exact)(double, double)) {
  if (hn::AllTrue(Tag(), is_inside)) return fast;
  std::array<float, lanes> left{}, right{};
  store(a, left.data());
  store(b, right.data());
  for (Index i = 0; i < lanes; ++i) left[i] = static_cast<float>(exact(left[i], right[i]));
  return hn::IfThenElse(is_inside, fast, load(left.data()));
}

using WideTag = hn::ScalableTag<double>;
using Doubles = hn::Vec<WideTag>;

// For functions that magnify the rounding of an inner step.
template <class Function>
HWY_INLINE Floats in_double(Floats a, Floats b, const Function& function) {
  const hn::Rebind<float, WideTag> half;
  std::array<float, lanes> left{}, right{};
  store(a, left.data());
  store(b, right.data());
  for (std::size_t i = 0; i < lanes; i += hn::MaxLanes(half)) {
    const Doubles y = function(hn::PromoteTo(WideTag(), hn::LoadU(half, &left[i])),
                               hn::PromoteTo(WideTag(), hn::LoadU(half, &right[i])));
    hn::StoreU(hn::DemoteTo(half, y), half, &left[i]);
  }
  return load(left.data());
}

// Highway reduces an angle well only up to this size.
HWY_INLINE hn::Mask<Tag> is_small_angle(Floats x) { return hn::Abs(x) < splat(39000); }

HWY_INLINE Floats sin(Floats x) {
  return mended(hn::Sin(Tag(), x), is_small_angle(x), x, x,
                [](double angle, double /*same*/) { return std::sin(angle); });
}

HWY_INLINE Floats cos(Floats x) {
  return mended(hn::Cos(Tag(), x), is_small_angle(x), x, x,
                [](double angle, double /*same*/) { return std::cos(angle); });
}

HWY_INLINE Floats tan(Floats x) {
  const Floats fast = in_double(x, x, [](Doubles angle, Doubles /*same*/) HWY_ATTR {
    return hn::Sin(WideTag(), angle) / hn::Cos(WideTag(), angle);
  });
  return mended(fast, is_small_angle(x), x, x,
                [](double angle, double /*same*/) { return std::tan(angle); });
}

HWY_INLINE Floats floor_divide(Floats a, Floats b) {
  const Floats fast =
      in_double(a, b, [](Doubles u, Doubles v) HWY_ATTR { return hn::Floor(u / v); });
  return mended(fast, hn::Abs(a / b) < splat(1e38F), a, b,
                [](double u, double v) { return std::floor(u / v); });
}

// With a quotient this small, its product with b is exact in double.
HWY_INLINE Floats mod(Floats a, Floats b) {
  const Floats fast =
      in_double(a, b, [](Doubles u, Doubles v) HWY_ATTR { return u - hn::Floor(u / v) * v; });
  return mended(fast, hn::And(hn::Abs(a / b) < splat(0x1p28F), hn::IsFinite(b)), a, b, floored_mod);
}

HWY_INLINE Floats power(Floats a, Floats b) {
  Floats size = in_double(hn::Abs(a), b, [](Doubles base, Doubles exponent) HWY_ATTR {
    const Doubles limit = hn::Set(WideTag(), 200);
    return hn::Exp(WideTag(),
                   hn::Clamp(exponent * hn::Log(WideTag(), base), hn::Neg(limit), limit));
  });
  const auto is_zero = hn::And(a == splat(0), b > splat(0));
  size = hn::IfThenZeroElse(is_zero, size);
  const auto is_whole = hn::Floor(b) == b;
  const Floats half = b * splat(0.5F);
  const auto is_odd = hn::AndNot(hn::Floor(half) == half, is_whole);
  const auto is_real = hn::Or(hn::Or(a > splat(0), is_zero), hn::And(a < splat(0), is_whole));
  // Demotion saturates on some targets, so an overflow is left to the exact code too.
  const auto is_finite = hn::And(hn::And(hn::IsFinite(a), hn::IsFinite(b)), size < splat(1e38F));
  return mended(hn::IfThenElse(is_odd, hn::CopySign(size, a), size), hn::And(is_real, is_finite), a,
                b, [](double base, double exponent) { return std::pow(base, exponent); });
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
