#include "kernels/maps.hpp"

#include <utility>

#include "kernels/surround.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "kernels/functions-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

static_assert(widest_vector % lanes == 0);

HWY_INLINE Floats truth(hn::Mask<Tag> holds) { return hn::IfThenElseZero(holds, splat(1)); }
HWY_INLINE hn::Mask<Tag> is_true(Floats x) { return hn::Not(x == splat(0)); }

template <Math math>
HWY_INLINE Floats of_one(Floats x) {
  switch (math) {
    case Math::copy: return x;
    case Math::negative: return hn::Neg(x);
    case Math::abs: return hn::Abs(x);
    case Math::sign: return sign(x);
    case Math::square: return x * x;
    case Math::sqrt: return hn::Sqrt(x);
    case Math::rsqrt: return splat(1) / hn::Sqrt(x);
    case Math::reciprocal: return splat(1) / x;
    case Math::exp: return exp(x);
    case Math::expm1: return expm1(x);
    case Math::log: return log(x);
    case Math::log1p: return log1p(x);
    case Math::sin: return sin(x);
    case Math::cos: return cos(x);
    case Math::tan: return tan(x);
    case Math::arctan: return arctan(x);
    case Math::sinh: return sinh(x);
    case Math::cosh: return cosh(x);
    case Math::tanh: return tanh(x);
    case Math::sigmoid: return sigmoid(x);
    case Math::erf: return erf(x);
    case Math::relu: return relu(x);
    case Math::softplus: return softplus(x);
    case Math::floor: return hn::Floor(x);
    case Math::ceil: return hn::Ceil(x);
    case Math::round: return hn::Round(x);
    case Math::isnan: return truth(hn::IsNaN(x));
    case Math::isfinite: return truth(hn::IsFinite(x));
    case Math::logical_not: return truth(x == splat(0));
    default: return x;
  }
}

template <Math math>
HWY_INLINE Floats of_two(Floats a, Floats b) {
  switch (math) {
    case Math::add: return a + b;
    case Math::subtract: return a - b;
    case Math::multiply: return a * b;
    case Math::divide: return a / b;
    case Math::floor_divide: return floor_divide(a, b);
    case Math::mod: return mod(a, b);
    case Math::power: return power(a, b);
    case Math::maximum: return maximum(a, b);
    case Math::minimum: return minimum(a, b);
    case Math::equal: return truth(a == b);
    case Math::not_equal: return truth(hn::Not(a == b));
    case Math::less: return truth(a < b);
    case Math::less_equal: return truth(a <= b);
    case Math::greater: return truth(a > b);
    case Math::greater_equal: return truth(a >= b);
    case Math::logical_and: return truth(hn::And(is_true(a), is_true(b)));
    case Math::logical_or: return truth(hn::Or(is_true(a), is_true(b)));
    case Math::logical_xor: return truth(hn::Xor(is_true(a), is_true(b)));
    case Math::relu_gradient: return activation_gradient(FusedActivation::relu, a, b);
    case Math::tanh_gradient: return activation_gradient(FusedActivation::tanh, a, b);
    case Math::sigmoid_gradient: return activation_gradient(FusedActivation::sigmoid, a, b);
    default: return a;
  }
}

HWY_INLINE Floats next(Stream& stream) {
  return load(std::exchange(stream.data, stream.data + (stream.is_repeated ? 0 : lanes)));
}

template <Math math>
void map(Stream a, Stream b, const Stream& third, float* y, Index count) {
  Stream c = math == Math::where ? third : a;
  for (const float* end = y + count; y != end; y += lanes) {
    const Floats first = next(a);
    if constexpr (math < Math::add) {
      store(of_one<math>(first), y);
    } else if constexpr (math < Math::where) {
      store(of_two<math>(first, next(b)), y);
    } else {
      store(hn::IfThenElse(is_true(first), next(b), next(c)), y);
    }
  }
}

template <Math math>
void map_with(const Surround& given, Stream x, Stream factor, float* y, Index count) {
  // A copy, since the compiler must assume that vector stores change the original.
  const Surround s = given;
  const auto sweep = [&](auto scales, auto clamps) HWY_ATTR {
    for (const float* end = y + count; y != end; y += lanes) {
      Floats value = next(x);
      if (scales) value = hn::MulAdd(value, splat(s.inner_scale), splat(s.inner_shift));
      value = of_one<math>(value);
      if (clamps) value = clamp(value, s.low, s.high);
      if (scales) value = hn::MulAdd(value, splat(s.outer_scale), splat(s.outer_shift));
      store(s.has_factor ? value * next(factor) : value, y);
    }
  };
  // Even a part that changes nothing costs a tenth of a sigmoid.
  if (s.low != -infinity || s.high != infinity) return sweep(std::true_type(), std::true_type());
  const bool has_scale = s.inner_scale != 1 || s.outer_scale != 1;
  const bool has_shift = s.inner_shift != 0 || s.outer_shift != 0;
  has_scale || has_shift ? sweep(std::true_type(), std::false_type())
                         : sweep(std::false_type(), std::false_type());
}

template <int... codes>
constexpr auto map_table(std::integer_sequence<int, codes...> /*codes*/) {
  return std::array{&map<static_cast<Math>(codes)>...};
}
constexpr auto maps =
    map_table(std::make_integer_sequence<int, static_cast<int>(Math::where) + 1>());

constexpr Math surrounded(int code) {
  return can_be_surrounded(static_cast<Math>(code)) ? static_cast<Math>(code) : Math::copy;
}
template <int... codes>
constexpr auto surrounded_table(std::integer_sequence<int, codes...> /*codes*/) {
  return std::array{&map_with<surrounded(codes)>...};
}
constexpr auto surrounded_maps =
    surrounded_table(std::make_integer_sequence<int, static_cast<int>(Math::add)>());

}  // namespace

void map_streams(Math math, const Stream& a, const Stream& b, const Stream& c, float* y,
                 Index count) {
  maps[static_cast<int>(math)](a, b, c, y, count);
}

void map_surrounded(Math math, const Surround& surround, const Stream& x, const Stream& factor,
                    float* y, Index count) {
  surrounded_maps[static_cast<int>(math)](surround, x, factor, y, count);
}

void map_binary(Math math, const float* a, const float* b, float* y, Index count) {
  const auto function = maps[static_cast<int>(math)];
  const Index rest = count % lanes;
  const Index whole = count - rest;
  if (whole > 0) function({a, false}, {b, false}, {}, y, whole);
  if (rest == 0) return;
  std::array<float, lanes> left, right;
  store(load(a + whole, rest), left.data());
  store(load(b + whole, rest), right.data());
  function({left.data(), false}, {right.data(), false}, {}, left.data(), lanes);
  store(load(left.data()), y + whole, rest);
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(map_streams);
HWY_EXPORT(map_surrounded);
HWY_EXPORT(map_binary);

void map_streams(Math math, const Stream& a, const Stream& b, const Stream& c, float* y,
                 Index count) {
  HWY_DYNAMIC_DISPATCH(map_streams)(math, a, b, c, y, count);
}

void map_surrounded(Math math, const Surround& surround, const Stream& x, const Stream& factor,
                    float* y, Index count) {
  HWY_DYNAMIC_DISPATCH(map_surrounded)(math, surround, x, factor, y, count);
}

void map_binary(Math math, const float* a, const float* b, float* y, Index count) {
  HWY_DYNAMIC_DISPATCH(map_binary)(math, a, b, y, count);
}

}  // namespace switchyard::detail
#endif
