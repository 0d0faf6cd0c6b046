// Element-wise ops. ONNX Runtime lacks some functions, and has others only for float32.
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "onnx/table.hpp"

namespace switchyard::detail::to_onnx {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

Wire cosine(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Cos", {x});
  const Wire half = b.op("Sin", {b.op("Mul", {x, 0.5})});
  return b.op("Sub", {1, b.op("Mul", {b.op("Mul", {half, half}), 2})});
}

Wire tangent(Builder& b, Wire x) {
  return x.dtype == float32 ? b.op("Tan", {x}) : b.op("Div", {b.op("Sin", {x}), cosine(b, x)});
}

Wire arctangent(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Atan", {x});
  // What float32 leaves of the angle is so small that it equals its own tangent.
  const Wire finite = b.op("Clip", {x, -1e30, 1e30});
  const Wire rough = cast(b, b.op("Atan", {cast(b, finite, float32)}), float64);
  const Wire sin = b.op("Sin", {rough}), cos = cosine(b, rough);
  return b.op("Add", {rough, b.op("Div", {b.op("Sub", {b.op("Mul", {finite, cos}), sin}),
                                          b.op("Add", {b.op("Mul", {finite, sin}), cos})})});
}

// Unlike exp(x) - 1, this keeps its digits near 0.
Wire exp_minus_one(Builder& b, Wire x) {
  return b.op("Mul", {b.op("Tanh", {b.op("Mul", {x, 0.5})}), b.op("Add", {b.op("Exp", {x}), 1})});
}

// The logarithm of the rounded sum, less the share of that rounding.
Wire log_of_one_plus(Builder& b, Wire x) {
  const Wire sum = b.op("Add", {x, 1});
  const Wire excess = b.op("Div", {b.op("Sub", {b.op("Sub", {sum, 1}), x}), sum});
  return b.op("Sub", {b.op("Log", {sum}), b.op("Where", {b.op("IsNaN", {excess}), 0, excess})});
}

Wire hyperbolic_cosine(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Cosh", {x});
  return b.op("Mul", {b.op("Add", {b.op("Exp", {x}), b.op("Exp", {b.op("Neg", {x})})}), 0.5});
}

Wire hyperbolic_sine(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Sinh", {x});
  return b.op("Mul", {b.op("Tanh", {x}), hyperbolic_cosine(b, x)});
}

Wire soft_plus(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Softplus", {x});
  const Wire tail = b.op("Exp", {b.op("Neg", {b.op("Abs", {x})})});
  return b.op("Add", {b.op("Relu", {x}), log_of_one_plus(b, tail)});
}

// ONNX Runtime would fuse x * Sigmoid(x) into an op that lacks float64.
Wire logistic(Builder& b, Wire x) {
  if (x.dtype == float32) return b.op("Sigmoid", {x});
  return b.op("Reciprocal", {b.op("Add", {b.op("Exp", {b.op("Neg", {x})}), 1})});
}

Wire error_function(Builder& b, Wire x) {
  // ONNX Runtime's Erf gives 1 for NaN, which the second term brings back.
  if (x.dtype == float32) return b.op("Add", {b.op("Erf", {x}), b.op("Clip", {x, 0, 0})});
  // The trapezoid rule on erf's Fourier integral, which is exact to rounding up to 6, where erf
  // is 1.
  constexpr double spacing = 0.25;
  constexpr int terms = 25;
  std::vector<double> rates, heights;
  for (int n = 1; n <= terms; ++n) {
    rates.push_back(2 * n * spacing);
    heights.push_back(std::exp(-n * n * spacing * spacing) / n);
  }
  const Wire near = b.op("Clip", {x, -6, 6});
  const Wire waves =
      b.op("Sin", {b.op("Mul", {with_axis(b, near, -1), b.constant(Array::from(rates, {terms}))})});
  const Wire sum =
      b.op("Squeeze",
           {b.op("MatMul", {with_axis(b, waves, -2), b.constant(Array::from(heights, {terms, 1}))}),
            b.list({-2, -1})});
  return b.op("Mul", {b.op("Add", {b.op("Mul", {near, spacing}), sum}), 2 / std::numbers::pi});
}

Wire sign_of(Builder& b, Wire x) {
  if (is_real(x.dtype)) return b.op("Sign", {x});
  return b.op("Sub",
              {cast(b, b.op("Greater", {x, 0}), x.dtype), cast(b, b.op("Less", {x, 0}), x.dtype)});
}

Wire square_of(Builder& b, Wire x) { return b.op("Mul", {x, x}); }

Wire is_not_a_number(Builder& b, Wire x) {
  return b.op("IsNaN", {cast(b, x, promote(x.dtype, float32))});
}

Wire is_finite_number(Builder& b, Wire x) {
  return b.op("Less", {b.op("Abs", {cast(b, x, promote(x.dtype, float32))}), infinity});
}

// Engines fuse a Clip into the convolution before it, as relu6 needs, but not a Min.
Wire smaller_of(Builder& b, Wire x, Wire y) {
  const Array* cap = b.known(y);
  if (x.dtype == float32 && cap != nullptr && cap->shape().rank() == 0 && cap->item<float>() > 0)
    return b.op("Clip", {x, Wire(), y});
  return extreme_of(b, x, y, false);
}

Wire differs(Builder& b, Wire x, Wire y) { return b.op("Not", {b.op("Equal", {x, y})}); }

// These take the gradient at an activation's output, and that output.
Wire relu_slope(Builder& b, Wire dy, Wire y) {
  return b.op("Where", {b.op("Greater", {y, 0}), dy, 0});
}

Wire tanh_slope(Builder& b, Wire dy, Wire y) {
  return b.op("Mul", {dy, b.op("Sub", {1, square_of(b, y)})});
}

Wire sigmoid_slope(Builder& b, Wire dy, Wire y) {
  return b.op("Mul", {dy, b.op("Mul", {y, b.op("Sub", {1, y})})});
}

bool may_hold(const Builder& b, Wire x, bool (*test)(double)) {
  if (b.known(x) == nullptr) return true;
  const Array values = b.known(x)->astype(float64);
  return std::ranges::any_of(values.values<double>(), test);
}

// Whether a remainder with the sign of the dividend must move to that of the divisor.
Wire has_other_sign(Builder& b, Wire rest, Wire y) {
  return b.op("And", {b.op("Not", {b.op("Equal", {rest, 0})}),
                      b.op("Xor", {b.op("Less", {rest, 0}), b.op("Less", {y, 0})})});
}

// A division by 0, or of the lowest integer by -1, would end the engine's process.
Wire floor_quotient(Builder& b, Wire x, Wire y) {
  if (is_real(x.dtype)) {
    const Wire exact = b.op("Div", {cast(b, x, float64), cast(b, y, float64)});
    return cast(b, b.op("Floor", {exact}), x.dtype);
  }
  if (may_hold(b, y, [](double value) { return value == 0 || value == -1; })) {
    const Wire is_zero = b.op("And", {b.op("Equal", {y, 0}), b.op("Equal", {x, x})});
    const Wire negates = b.op("Equal", {y, -1});
    x = b.op("Where", {negates, b.op("Neg", {x}), x});
    y = b.op("Add", {b.op("Where", {negates, 1, y}),
                     zeros_or_failure(b, is_zero, "integer division by zero", y.dtype)});
  }
  const Wire cut = b.op("Div", {x, y});
  const Wire rest = b.op("Sub", {x, b.op("Mul", {cut, y})});
  return b.op("Sub", {cut, cast(b, has_other_sign(b, rest, y), x.dtype)});
}

Wire floored_remainder(Builder& b, Wire x, Wire y) {
  if (!is_real(x.dtype)) return b.op("Sub", {x, b.op("Mul", {floor_quotient(b, x, y), y})});
  const Wire rest = b.op("Mod", {x, y}, {{"fmod", 1}});
  return b.op("Where", {has_other_sign(b, rest, y), b.op("Add", {rest, y}), rest});
}

// ONNX Runtime's Pow rounds integers to float64, so these are squared and multiplied bit by bit.
Wire power_of(Builder& b, Wire base, Wire exponent) {
  const Array* fixed = b.known(exponent);
  // With a Pow, ONNX Runtime would fuse a normalization that is spelled out, and change its values.
  if (fixed != nullptr && fixed->shape().rank() == 0 && fixed->item<double>() == 2)
    return square_of(b, base);
  if (is_real(base.dtype)) return b.op("Pow", {base, exponent});
  Index bits = 8 * bytes_of(base.dtype) - 1;
  if (fixed != nullptr && fixed->size() == 1)
    bits = static_cast<Index>(std::bit_width(fixed->item<Index>() | std::uint64_t{1}));
  const Wire is_negative = b.op("And", {b.op("Less", {exponent, 0}), b.op("Equal", {base, base})});
  const Wire zero = zeros_or_failure(b, is_negative,
                                     "an integer cannot be raised to a negative power", base.dtype);
  const Ports first{b.op("Add", {zero, 1}), base, exponent};
  const Wire yes = b.number(1, boolean);
  return b.repeat(b.number(bits, int64), yes, first, [&](Wire, const Wires& now) {
    const Wire is_odd = b.op("Equal", {b.op("Mod", {now[2], 2}), 1});
    return Ports{{yes, {}},
                 b.op("Where", {is_odd, b.op("Mul", {now[0], now[1]}), now[0]}),
                 b.op("Mul", {now[1], now[1]}),
                 b.op("Div", {now[2], 2})};
  })[0];
}

// As `convert` does, a real saturates and NaN becomes 0.
Wire write_cast(Call& c) {
  Builder& b = c.b;
  const DType dtype = c.result_dtype();
  if (!is_real(c.in[0].dtype) || !is_integer(dtype)) return cast(b, c.in[0], dtype);
  const Wire x = cast(b, b.op("Where", {b.op("IsNaN", {c.in[0]}), 0, c.in[0]}), float64);
  const auto lowest = saturated(-infinity, dtype).item<double>();
  const Array highest = saturated(infinity, dtype);
  if (dtype != int64) return cast(b, b.op("Clip", {x, lowest, highest.item<double>()}), dtype);
  // No float64 equals the highest int64.
  const Wire cut = cast(b, b.op("Clip", {x, lowest, std::nextafter(-lowest, 0)}), dtype);
  return b.op("Where", {b.op("Less", {x, -lowest}), cut, b.constant(highest)});
}

Wire write_where(Call& c) {
  const Wire chosen = c.b.op("Where", {c.in[0], widened(c.b, c.in[1]), widened(c.b, c.in[2])});
  return cast(c.b, chosen, c.result_dtype());
}

Entry unary(std::string_view name, std::function<Wire(Builder&, Wire)> function) {
  return {name, [function](Call& c) {
            return cast(c.b, function(c.b, widened(c.b, c.in[0])), c.result_dtype());
          }};
}

Entry unary(std::string_view name, const char* type) {
  return unary(name, [type](Builder& b, Wire x) { return b.op(type, {x}); });
}

Entry rounding(std::string_view name, const char* type) {
  return unary(name, [type](Builder& b, Wire x) { return is_real(x.dtype) ? b.op(type, {x}) : x; });
}

Entry binary(std::string_view name, std::function<Wire(Builder&, Wire, Wire)> function) {
  return {name, [function](Call& c) {
            const Wire x = widened(c.b, c.in[0]), y = widened(c.b, c.in[1]);
            return cast(c.b, function(c.b, x, y), c.result_dtype());
          }};
}

Entry binary(std::string_view name, const char* type) {
  return binary(name, [type](Builder& b, Wire x, Wire y) { return b.op(type, {x, y}); });
}

Entry logical(std::string_view name, const char* type) {
  return {name, [type](Call& c) {
            std::vector<Term> truths;
            for (const Wire x : c.in) truths.emplace_back(cast(c.b, x, boolean));
            return c.b.op(type, truths);
          }};
}

Entries unary_writers() {
  return {
      unary("negative", "Neg"),
      unary("abs", "Abs"),
      unary("sign", sign_of),
      unary("square", square_of),
      unary("sqrt", "Sqrt"),
      unary("rsqrt", [](Builder& b, Wire x) { return b.op("Reciprocal", {b.op("Sqrt", {x})}); }),
      unary("reciprocal", "Reciprocal"),
      unary("exp", "Exp"),
      unary("expm1", exp_minus_one),
      unary("log", "Log"),
      unary("log1p", log_of_one_plus),
      unary("sin", "Sin"),
      unary("cos", cosine),
      unary("tan", tangent),
      unary("arctan", arctangent),
      unary("sinh", hyperbolic_sine),
      unary("cosh", hyperbolic_cosine),
      unary("erf", error_function),
      unary("softplus", soft_plus),
      unary("relu", "Relu"),
      unary("tanh", "Tanh"),
      unary("sigmoid", logistic),
      rounding("floor", "Floor"),
      rounding("ceil", "Ceil"),
      rounding("round", "Round"),
      unary("isnan", is_not_a_number),
      unary("isfinite", is_finite_number),
      logical("logical_not", "Not")};
}

Entries binary_writers() {
  return {binary("add", "Add"),
          binary("subtract", "Sub"),
          binary("multiply", "Mul"),
          binary("divide", "Div"),
          binary("floor_divide", floor_quotient),
          binary("mod", floored_remainder),
          binary("power", power_of),
          binary("maximum", [](Builder& b, Wire x, Wire y) { return extreme_of(b, x, y, true); }),
          binary("minimum", smaller_of),
          binary("equal", "Equal"),
          binary("not_equal", differs),
          binary("less", "Less"),
          binary("less_equal", "LessOrEqual"),
          binary("greater", "Greater"),
          binary("greater_equal", "GreaterOrEqual"),
          logical("logical_and", "And"),
          logical("logical_or", "Or"),
          logical("logical_xor", "Xor"),
          binary("relu_gradient", relu_slope),
          binary("tanh_gradient", tanh_slope),
          binary("sigmoid_gradient", sigmoid_slope)};
}

}  // namespace

Entries elementwise_writers() {
  Entries entries{{"cast", write_cast}, {"where", write_where}};
  for (const auto family : {unary_writers, binary_writers})
    std::ranges::move(family(), std::back_inserter(entries));
  return entries;
}

}  // namespace switchyard::detail::to_onnx
