#include <cmath>
#include <limits>

#include "framework/op_cases.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

// 37 values leave a ragged vector on every target.
Array spread(double low, double high) {
  Array array = Array::zeros({37}, float64);
  double position = 0.3;
  for (double& value : array.mutable_values<double>())
    value = static_cast<float>(low + (high - low) * position++ / 37);
  return array;
}

OpCase unary(const char* name, Tensor (*op)(const Tensor&), double (*formula)(double),
             double low = -3, bool differentiable = true) {
  const Array x = spread(low, 3);
  Array y = x.copy();
  for (double& value : y.mutable_values<double>()) value = formula(value);
  return {name, [op](In in) { return op(in[0]); }, {x}, y, 1, differentiable};
}

// (37, 1) against (3,).
OpCase binary(const char* name, Tensor (*op)(const Operand&, const Operand&),
              double (*formula)(double, double), double low = -3, bool differentiable = true) {
  const Array a = spread(low, 3).reshape({37, 1});
  const std::vector<double> b{differentiable ? 0.75 : values_of(a)[9], differentiable ? -1.25 : 0,
                              2};
  std::vector<double> y;
  for (const double left : values_of(a)) {
    for (const double right : b) y.push_back(formula(left, right));
  }
  return {name,
          [op](In in) { return op(in[0], in[1]); },
          {a, Array::from(b, {3})},
          Array::from(y, {37, 3}),
          1,
          differentiable};
}

#define UNARY(op, formula, ...)                        \
  unary(                                               \
      #op, [](const Tensor& t) { return ops::op(t); }, \
      [](double x) -> double { return formula; } __VA_OPT__(, ) __VA_ARGS__)
#define BINARY(op, formula, ...) \
  binary(#op, ops::op,           \
         [](double a, double b) -> double { return formula; } __VA_OPT__(, ) __VA_ARGS__)

const AddOpCases formulas([] {
  return std::vector<OpCase>{
      UNARY(negative, -x),
      UNARY(abs, std::fabs(x)),
      UNARY(sign, x > 0 ? 1 : -1),
      UNARY(square, std::pow(x, 2)),
      UNARY(sqrt, std::pow(x, 0.5), 0.1),
      UNARY(rsqrt, std::pow(x, -0.5), 0.1),
      UNARY(reciprocal, 1 / x, 0.1),
      UNARY(exp, std::exp(x)),
      UNARY(expm1, std::exp(x) - 1),
      UNARY(log, std::log(x), 0.1),
      UNARY(log1p, std::log(1 + x), -0.5),
      UNARY(sin, std::sin(x)),
      UNARY(cos, std::cos(x)),
      UNARY(tan, std::sin(x) / std::cos(x), 2),
      UNARY(arctan, std::atan(x)),
      UNARY(sinh, std::sinh(x)),
      UNARY(cosh, std::cosh(x)),
      UNARY(tanh, std::tanh(x)),
      UNARY(erf, std::erf(x)),
      UNARY(floor, std::floor(x)),
      UNARY(ceil, std::ceil(x)),
      UNARY(round, std::round(x)),
      UNARY(relu, std::fmax(x, 0)),
      UNARY(relu6, std::fmax(x, 0)),
      UNARY(leaky_relu, x > 0 ? x : 0.2 * x),
      UNARY(elu, x > 0 ? x : std::exp(x) - 1),
      UNARY(selu, 1.05070098 * (x > 0 ? x : 1.67326324 * (std::exp(x) - 1))),
      UNARY(gelu, x * std::erfc(-x / std::sqrt(2)) / 2),
      UNARY(sigmoid, (1 + std::tanh(x / 2)) / 2),
      UNARY(log_sigmoid, -std::log(1 + std::exp(-x))),
      UNARY(hard_sigmoid, x / 6 + 0.5),
      UNARY(silu, x / (1 + std::exp(-x))),
      UNARY(hard_silu, x * (x + 3) / 6),
      UNARY(softplus, std::log(1 + std::exp(x))),
      UNARY(softsign, x / (1 + std::fabs(x))),
      BINARY(add, a + b),
      BINARY(subtract, a - b),
      BINARY(multiply, a * b),
      BINARY(divide, a / b),
      BINARY(floor_divide, std::floor(a / b)),
      BINARY(mod, a - b * std::floor(a / b)),
      BINARY(power, std::exp(b * std::log(a)), 0.5),
      BINARY(maximum, std::fmax(a, b)),
      BINARY(minimum, std::fmin(a, b)),
      BINARY(equal, a == b, -3, false),
      BINARY(not_equal, a != b, -3, false),
      BINARY(less, a < b, -3, false),
      BINARY(less_equal, a <= b, -3, false),
      BINARY(greater, a > b, -3, false),
      BINARY(greater_equal, a >= b, -3, false),
      BINARY(logical_and, a != 0 && b != 0, -3, false),
      BINARY(logical_or, a != 0 || b != 0, -3, false),
      BINARY(logical_xor, (a != 0) != (b != 0), -3, false),
  };
});

const AddOpCases special_values([] {
  constexpr float inf = std::numeric_limits<float>::infinity();
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  const Array x = floats({nan, inf, -inf, 0, 200, -200, 88.5F});
  const auto special = [&](const char* name, Tensor (*op)(const Tensor&),
                           const std::vector<float>& y) {
    return OpCase{name, [op](In in) { return cast(op(in[0]), float32); }, {x}, floats(y), 0, false};
  };
  return std::vector<OpCase>{
      special("exp of extremes", ops::exp, {nan, inf, 0, 1, inf, 0, 2.7230878e38F}),
      special("log of extremes", ops::log, {nan, inf, nan, -inf, 5.2983174F, nan, 4.4830026F}),
      special("tanh of extremes", ops::tanh, {nan, 1, -1, 0, 1, -1, 1}),
      special("sigmoid of extremes", sigmoid, {nan, 1, 0, 0.5, 1, 0, 1}),
      special("erf of extremes", ops::erf, {nan, 1, -1, 0, 1, -1, 1}),
      special("relu of extremes", relu, {nan, inf, 0, 0, 200, 0, 88.5}),
      special("softplus of extremes", softplus, {nan, inf, 0, 0.6931472F, 200, 0, 88.5}),
      special("leaky_relu of extremes", [](const Tensor& t) { return leaky_relu(t); },
              {nan, inf, -inf, 0, 200, -40, 88.5}),
      special("elu of extremes", [](const Tensor& t) { return elu(t); },
              {nan, inf, -1, 0, 200, -1, 88.5}),
      special("expm1 of extremes", ops::expm1, {nan, inf, -1, 0, inf, -1, 2.7230878e38F}),
      special("sign of extremes", sign, {nan, 1, -1, 0, 1, -1, 1}),
      special("NaN is unordered", [](const Tensor& t) { return (t < 1) | (t >= 1) | (t == t); },
              {0, 1, 1, 1, 1, 1, 1}),
      special("isnan", ops::isnan, {1, 0, 0, 0, 0, 0, 0}),
      special("isfinite", ops::isfinite, {0, 0, 0, 1, 1, 1, 1}),
      special("logical_not", logical_not, {0, 0, 0, 1, 0, 0, 0}),
      special("maximum keeps NaN", [](const Tensor& t) { return maximum(1, t); },
              {nan, inf, 1, 1, 200, 1, 88.5}),
      special("cast saturates", [](const Tensor& t) { return cast(t, uint8); },
              {0, 255, 0, 0, 200, 0, 88}),
      {"max keeps NaN", [](In in) { return max(in[0]); }, {x}, nan, 0, false},
  };
});

const AddOpCases others([] {
  return std::vector<OpCase>{
      {"integer arithmetic",
       [](In in) {
         return floor_divide(in[0], in[1]) * 100 + in[0] % in[1] + power(ops::abs(in[1]), 2) * 1000;
       },
       {ints({7, -7, 7}), ints({2, 2, -3})},
       ints({4301, 3601, 8698}),
       2,
       false},
      {"predicates on integers and masks",
       [](In in) {
         return cast(logical_xor((in[0] < in[1]) & (in[1] != 2), expand_dims(in[0] >= 3, 1)),
                     int32);
       },
       {labels({3, 1, 37}, 5, 1), labels({4, 37}, 5, 2)},
       {},
       1,
       false},
      {"integers divide to reals",
       [](In in) { return in[0] / 2; },
       {ints({1, 3})},
       floats({0.5, 1.5}),
       1,
       false},
      {"where",
       [](In in) { return where(in[0] > 0, in[0], in[1]); },
       {floats({1, -2, -3, 4}, {2, 2}), floats({8, 9})},
       floats({1, 9, 8, 4}, {2, 2}),
       1},
      {"clip",
       [](In in) { return clip(in[0], -1, 2); },
       {floats({-3, 0.5, 4})},
       floats({-1, 0.5, 2}),
       1},
      {"cast",
       [](In in) { return cast(in[0], float64) * 2; },
       {floats({1.5, -2})},
       floats({3, -4}),
       1},
      {"broadcast on middle axes",
       [](In in) { return in[0] * in[1] - in[2]; },
       {noise({3, 1, 5, 19}, 1), noise({4, 1, 19}, 2), noise({5, 1}, 3)},
       {},
       1},
      {"large enough for threads",
       [](In in) { return sigmoid(in[0] + in[1]) * in[0]; },
       {noise({301, 170}, 1), noise({170}, 2)},
       {},
       1},
  };
});

}  // namespace
}  // namespace switchyard::tests
