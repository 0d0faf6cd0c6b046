#include "kernels/vector_math.hpp"

#include "kernels/accumulate.hpp"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/vector_math.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include <hwy/contrib/math/math-inl.h>
#include "kernels/simd-inl.hpp"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

HWY_INLINE Floats log(Floats x) {
  Floats y = hn::IfThenElse(x < splat(infinity), hn::Log(Tag(), x), x);
  y = hn::IfThenElse(x < splat(std::numeric_limits<float>::min()), splat(-infinity), y);
  return hn::IfThenElse(x < hn::Zero(Tag()), splat(std::numeric_limits<float>::quiet_NaN()), y);
}

HWY_INLINE Floats expm1(Floats x) {
  const auto [scale, rest] = exp_parts(clamp(x, -87, 64));
  return hn::IfThenElse(x > splat(64), exp(x), hn::MulAdd(scale, rest, scale - splat(1)));
}

HWY_INLINE Floats softplus(Floats x) {
  return relu(x) + hn::Log1p(Tag(), exp(hn::Neg(hn::Abs(x))));
}

// Zero and NaN pass through.
HWY_INLINE Floats sign(Floats x) {
  return hn::IfThenElse(hn::Abs(x) > hn::Zero(Tag()), hn::CopySign(splat(1), x), x);
}

// Within 5e-7: the Taylor series near zero, and Abramowitz and Stegun's 7.1.26 elsewhere.
HWY_INLINE Floats erf(Floats x) {
  const Floats square = x * x;
  Floats near = splat(-1.F / 1320);
  for (const float c : {1.F / 216, -1.F / 42, 1.F / 10, -1.F / 3, 1.F})
    near = hn::MulAdd(near, square, splat(c));
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1));
  Floats far = splat(1.061405429F);
  for (const float c : {-1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    far = hn::MulAdd(far, t, splat(c));
  far = hn::NegMulAdd(far * t, exp(hn::Neg(square)), splat(1));
  return hn::IfThenElse(square < splat(0.25F), near * x * splat(1.128379167F),
                        hn::CopySign(far, x));
}

template <class Action>
HWY_INLINE void with_binary(BinaryMath math, const Action& action) {
  using enum BinaryMath;
  using Fused = FusedActivation;
  switch (math) {
    case add: return action([](Floats a, Floats b) HWY_ATTR { return a + b; });
    case subtract: return action([](Floats a, Floats b) HWY_ATTR { return a - b; });
    case multiply: return action([](Floats a, Floats b) HWY_ATTR { return a * b; });
    case divide: return action([](Floats a, Floats b) HWY_ATTR { return a / b; });
    case maximum:
      return action([](Floats a, Floats b) HWY_ATTR { return HWY_NAMESPACE::maximum(a, b); });
    case minimum:
      return action([](Floats a, Floats b) HWY_ATTR { return HWY_NAMESPACE::minimum(a, b); });
    case relu_gradient:
      return action([](Floats a, Floats b)
                        HWY_ATTR { return activation_gradient(Fused::relu, a, b); });
    case tanh_gradient:
      return action([](Floats a, Floats b)
                        HWY_ATTR { return activation_gradient(Fused::tanh, a, b); });
    case sigmoid_gradient:
      return action([](Floats a, Floats b)
                        HWY_ATTR { return activation_gradient(Fused::sigmoid, a, b); });
    case none: return;
  }
}

template <class Function>
HWY_INLINE float fold_row(const float* x, Index count, float neutral, const Function& function) {
  Floats folded = splat(neutral);
  for_vectors(count, [&](Index i, Index n) HWY_ATTR {
    folded = function(folded, hn::IfThenElse(hn::FirstN(Tag(), n), load(x + i, n), splat(neutral)));
  });
  if (!hn::AllFalse(Tag(), hn::IsNaN(folded))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(neutral < 0 ? hn::MaxOfLanes(Tag(), folded) : hn::MinOfLanes(Tag(), folded));
}

float sum_row(const float* x, Index count) {
  return sum_in_blocks(
      count, [&](Floats sums, Index i, Index n) HWY_ATTR { return sums + load(x + i, n); });
}

void sum_short_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  std::fill_n(sums, columns, 0.F);
  for (Index first = 0; first < rows; first += block_length) {
    const Index last = std::min(rows, first + block_length);
    for_vectors(columns, [&](Index j, Index n) HWY_ATTR {
      Floats even = hn::Zero(Tag());
      Floats odd = even;
      Index row = first;
      for (; row + 1 < last; row += 2) {
        even += load(x + row * stride + j, n);
        odd += load(x + (row + 1) * stride + j, n);
      }
      if (row < last) even += load(x + row * stride + j, n);
      store(load(sums + j, n) + (even + odd), sums + j, n);
    });
  }
}

}  // namespace

void map_unary(UnaryMath math, const float* x, float* y, Index count) {
  const auto map = [&](const auto& function) HWY_ATTR {
    for_vectors(count,
                [&](Index i, Index n) HWY_ATTR { store(function(load(x + i, n)), y + i, n); });
  };
  switch (math) {
    case UnaryMath::negative: return map([](Floats v) HWY_ATTR { return hn::Neg(v); });
    case UnaryMath::abs: return map([](Floats v) HWY_ATTR { return hn::Abs(v); });
    case UnaryMath::square: return map([](Floats v) HWY_ATTR { return v * v; });
    case UnaryMath::sqrt: return map([](Floats v) HWY_ATTR { return hn::Sqrt(v); });
    case UnaryMath::rsqrt: return map([](Floats v) HWY_ATTR { return splat(1) / hn::Sqrt(v); });
    case UnaryMath::reciprocal: return map([](Floats v) HWY_ATTR { return splat(1) / v; });
    case UnaryMath::exp: return map([](Floats v) HWY_ATTR { return exp(v); });
    case UnaryMath::log: return map([](Floats v) HWY_ATTR { return log(v); });
    case UnaryMath::tanh: return map([](Floats v) HWY_ATTR { return tanh(v); });
    case UnaryMath::sigmoid: return map([](Floats v) HWY_ATTR { return sigmoid(v); });
    case UnaryMath::erf: return map([](Floats v) HWY_ATTR { return erf(v); });
    case UnaryMath::relu: return map([](Floats v) HWY_ATTR { return relu(v); });
    case UnaryMath::sign: return map([](Floats v) HWY_ATTR { return sign(v); });
    case UnaryMath::expm1: return map([](Floats v) HWY_ATTR { return expm1(v); });
    case UnaryMath::softplus: return map([](Floats v) HWY_ATTR { return softplus(v); });
    case UnaryMath::none: return map([](Floats v) HWY_ATTR { return v; });
  }
}

void map_binary(BinaryMath math, Plane a, Plane b, float* y, Index rows, Index columns) {
  with_binary(math, [=](const auto& function) HWY_ATTR {
    for (Index row = 0; row < rows; ++row) {
      const float* left = a.data + row * a.row_stride;
      const float* right = b.data + row * b.row_stride;
      for_vectors(columns, [&](Index i, Index n) HWY_ATTR {
        store(function(a.is_repeated ? splat(*left) : load(left + i, n),
                       b.is_repeated ? splat(*right) : load(right + i, n)),
              y + row * columns + i, n);
      });
    }
  });
}

void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  constexpr Index few_rows = 16 * block_length;
  if (rows <= few_rows) return sum_short_columns(x, rows, columns, stride, sums);
  constexpr Index width = 256;
  for (Index j = 0; j < columns; j += width) {
    const Index count = std::min(width, columns - j);
    std::array<double, width> totals{};
    for (Index row = 0; row < rows; row += few_rows) {
      sum_short_columns(x + row * stride + j, std::min(few_rows, rows - row), count, stride,
                        sums + j);
      add_to_totals(totals.data(), sums + j, count);
    }
    convert(totals.data(), float64, sums + j, float32, count);
  }
}

void reduce_axis(BinaryMath math, const float* x, float* y, AxisSplit split) {
  const auto [outer, length, inner] = split;
  for (Index i = 0; i < outer; ++i, x += length * inner, y += inner) {
    if (math == BinaryMath::add && inner == 1) {
      *y = sum_row(x, length);
    } else if (math == BinaryMath::add) {
      sum_columns(x, length, inner, inner, y);
    } else if (inner > 1) {
      std::copy_n(x, inner, y);
      for (Index j = 1; j < length; ++j)
        HWY_NAMESPACE::map_binary(math, {y}, {x + j * inner}, y, 1, inner);
    } else if (math == BinaryMath::maximum) {
      *y =
          fold_row(x, length, -infinity, [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); });
    } else {
      *y = fold_row(x, length, infinity, [](Floats a, Floats b) HWY_ATTR { return minimum(a, b); });
    }
  }
}

void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums) {
  for (Index row = 0; row < rows; ++row, x += columns) {
    const float peak =
        fold_row(x, columns, -infinity, [](Floats a, Floats b) HWY_ATTR { return maximum(a, b); });
    float* out = y != nullptr ? y + row * columns : nullptr;
    Floats last = hn::Zero(Tag());
    const float sum = sum_in_blocks(
        columns, [&](Floats sums, Index i, Index n) HWY_ATTR __attribute__((always_inline)) {
          last = hn::IfThenElseZero(hn::FirstN(Tag(), n), exp(load(x + i, n) - splat(peak)));
          if (out != nullptr && i + n < columns) store(last, out + i);
          return sums + last;
        });
    if (log_sums != nullptr) log_sums[row] = peak + std::log(sum);
    if (out == nullptr) continue;
    // The last vector waits in a register: reading back a partial store would stall.
    const Floats scale = splat(1 / sum);
    for_vectors(columns, [&](Index i, Index n) HWY_ATTR {
      store((i + n < columns ? load(out + i) : last) * scale, out + i, n);
    });
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace switchyard::detail {

HWY_EXPORT(map_unary);
HWY_EXPORT(map_binary);
HWY_EXPORT(sum_columns);
HWY_EXPORT(reduce_axis);
HWY_EXPORT(softmax_rows);

void map_unary(UnaryMath math, const float* x, float* y, Index count) {
  HWY_DYNAMIC_DISPATCH(map_unary)(math, x, y, count);
}

void map_binary(BinaryMath math, Plane a, Plane b, float* y, Index rows, Index columns) {
  HWY_DYNAMIC_DISPATCH(map_binary)(math, a, b, y, rows, columns);
}

void sum_columns(const float* x, Index rows, Index columns, Index stride, float* sums) {
  HWY_DYNAMIC_DISPATCH(sum_columns)(x, rows, columns, stride, sums);
}

void reduce_axis(BinaryMath math, const float* x, float* y, AxisSplit split) {
  HWY_DYNAMIC_DISPATCH(reduce_axis)(math, x, y, split);
}

void softmax_rows(const float* x, Index rows, Index columns, float* y, float* log_sums) {
  HWY_DYNAMIC_DISPATCH(softmax_rows)(x, rows, columns, y, log_sums);
}

}  // namespace switchyard::detail
#endif
