// Element-wise ops of one tensor.
#include <cmath>
#include <numbers>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/elementwise.hpp"
#include "ops/epilogue.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

struct UnaryRule {
  std::string_view name;
  UnaryFunction<double> real;
  Tensors (*gradient)(const Backward&) = no_gradient;
  Math tuned = Math::none;
  UnaryFunction<Index> integer = nullptr;  // Without it, integers are taken as float32.
  bool is_predicate = false;
};

struct UnaryOp : OpDef {
  explicit constexpr UnaryOp(const UnaryRule& given)
      : OpDef{.name = given.name,
              .flags = works_in_place,
              .infer = given.is_predicate         ? infer_predicate
                       : given.integer != nullptr ? same_shape
                                                  : infer_real,
              .kernel = run,
              .gradient = given.gradient,
              .row_wise = always_row_wise,
              .math = given.tuned},
        rule(given) {}

  Tensor operator()(const Tensor& x) const {
    if (rule.is_predicate) return apply(*this, {x});
    return apply(*this, {rule.integer != nullptr ? at_least(int32, x) : as_real(x)});
  }

  static void infer_real(Inference& in) {
    in.need_reals(0, 1);
    same_shape(in);
  }

  static void infer_predicate(Inference& in) {
    in.outputs[0].dtype = boolean;
    same_shape(in);
  }

  static void run(Kernel& k) {
    if (run_as_formula(k)) return;
    const UnaryRule& own = static_cast<const UnaryOp&>(k.op()).rule;
    const Value& x = k.in(0);
    const Value& y = k.out(0);
    const auto general = [&]<class T>(UnaryFunction<T> function) {
      T* values = widened<T>(k, x);
      general_map(function, values, values, x.size);
      narrow_into(y, values);
    };
    if (is_real(x.dtype) || own.integer == nullptr) {
      general(own.real);
    } else {
      general(own.integer);
    }
  }

  UnaryRule rule;
};

constexpr UnaryFunction<Index> unchanged = [](Index x) { return x; };

constexpr UnaryOp negative_op({.name = "negative",
                               .real = [](double x) { return -x; },
                               .gradient = [](const Backward& b) { return Tensors{-b.dy()}; },
                               .tuned = Math::negative,
                               .integer = [](Index x) { return wrapping_multiply(x, -1); }});
constexpr UnaryOp abs_op({.name = "abs",
                          .real = [](double x) { return std::abs(x); },
                          .gradient =
                              [](const Backward& b) { return Tensors{b.dy() * ops::sign(b.x())}; },
                          .tuned = Math::abs,
                          .integer = [](Index x) { return x < 0 ? wrapping_multiply(x, -1) : x; }});
constexpr UnaryOp sign_op({.name = "sign",
                           .real = [](double x) { return x > 0   ? 1
                                                         : x < 0 ? -1
                                                                 : x; },
                           .tuned = Math::sign,
                           .integer = [](Index x) { return std::clamp<Index>(x, -1, 1); }});
constexpr UnaryOp square_op({.name = "square",
                             .real = [](double x) { return x * x; },
                             .gradient =
                                 [](const Backward& b) { return Tensors{b.dy() * 2 * b.x()}; },
                             .tuned = Math::square,
                             .integer = [](Index x) { return wrapping_multiply(x, x); }});
constexpr UnaryOp sqrt_op({.name = "sqrt",
                           .real = [](double x) { return std::sqrt(x); },
                           .gradient =
                               [](const Backward& b) { return Tensors{b.dy() * 0.5 / b.y()}; },
                           .tuned = Math::sqrt});
constexpr UnaryOp rsqrt_op({.name = "rsqrt",
                            .real = [](double x) { return 1 / std::sqrt(x); },
                            .gradient =
                                [](const Backward& b) {
                                  return Tensors{b.dy() * -0.5 * b.y() * ops::square(b.y())};
                                },
                            .tuned = Math::rsqrt});
constexpr UnaryOp reciprocal_op(
    {.name = "reciprocal",
     .real = [](double x) { return 1 / x; },
     .gradient = [](const Backward& b) { return Tensors{-b.dy() * ops::square(b.y())}; },
     .tuned = Math::reciprocal});
constexpr UnaryOp exp_op({.name = "exp",
                          .real = [](double x) { return std::exp(x); },
                          .gradient = [](const Backward& b) { return Tensors{b.dy() * b.y()}; },
                          .tuned = Math::exp});
constexpr UnaryOp expm1_op({.name = "expm1",
                            .real = [](double x) { return std::expm1(x); },
                            .gradient =
                                [](const Backward& b) { return Tensors{b.dy() * ops::exp(b.x())}; },
                            .tuned = Math::expm1});
constexpr UnaryOp log_op({.name = "log",
                          .real = [](double x) { return std::log(x); },
                          .gradient = [](const Backward& b) { return Tensors{b.dy() / b.x()}; },
                          .tuned = Math::log});
constexpr UnaryOp log1p_op({.name = "log1p",
                            .real = [](double x) { return std::log1p(x); },
                            .gradient =
                                [](const Backward& b) { return Tensors{b.dy() / (b.x() + 1)}; },
                            .tuned = Math::log1p});
constexpr UnaryOp sin_op({.name = "sin",
                          .real = [](double x) { return std::sin(x); },
                          .gradient =
                              [](const Backward& b) { return Tensors{b.dy() * ops::cos(b.x())}; },
                          .tuned = Math::sin});
constexpr UnaryOp cos_op({.name = "cos",
                          .real = [](double x) { return std::cos(x); },
                          .gradient =
                              [](const Backward& b) { return Tensors{-b.dy() * ops::sin(b.x())}; },
                          .tuned = Math::cos});
constexpr UnaryOp tan_op(
    {.name = "tan",
     .real = [](double x) { return std::tan(x); },
     .gradient = [](const Backward& b) { return Tensors{b.dy() * (1 + ops::square(b.y()))}; },
     .tuned = Math::tan});
constexpr UnaryOp arctan_op(
    {.name = "arctan",
     .real = [](double x) { return std::atan(x); },
     .gradient = [](const Backward& b) { return Tensors{b.dy() / (1 + ops::square(b.x()))}; },
     .tuned = Math::arctan});
constexpr UnaryOp sinh_op({.name = "sinh",
                           .real = [](double x) { return std::sinh(x); },
                           .gradient =
                               [](const Backward& b) { return Tensors{b.dy() * ops::cosh(b.x())}; },
                           .tuned = Math::sinh});
constexpr UnaryOp cosh_op({.name = "cosh",
                           .real = [](double x) { return std::cosh(x); },
                           .gradient =
                               [](const Backward& b) { return Tensors{b.dy() * ops::sinh(b.x())}; },
                           .tuned = Math::cosh});
constexpr UnaryOp erf_op({.name = "erf",
                          .real = [](double x) { return std::erf(x); },
                          .gradient =
                              [](const Backward& b) {
                                return Tensors{b.dy() * (2 * std::numbers::inv_sqrtpi) *
                                               ops::exp(-ops::square(b.x()))};
                              },
                          .tuned = Math::erf});
constexpr UnaryOp softplus_op(
    {.name = "softplus",
     .real = [](double x) { return larger(x, 0.0) + std::log1p(std::exp(-std::abs(x))); },
     .gradient = [](const Backward& b) { return Tensors{b.dy() * ops::sigmoid(b.x())}; },
     .tuned = Math::softplus});
constexpr UnaryOp floor_op({.name = "floor",
                            .real = [](double x) { return std::floor(x); },
                            .tuned = Math::floor,
                            .integer = unchanged});
constexpr UnaryOp ceil_op({.name = "ceil",
                           .real = [](double x) { return std::ceil(x); },
                           .tuned = Math::ceil,
                           .integer = unchanged});
constexpr UnaryOp round_op({.name = "round",
                            .real = [](double x) { return std::nearbyint(x); },
                            .tuned = Math::round,
                            .integer = unchanged});
constexpr UnaryOp isnan_op({.name = "isnan",
                            .real = [](double x) -> double { return std::isnan(x); },
                            .tuned = Math::isnan,
                            .is_predicate = true});
constexpr UnaryOp isfinite_op({.name = "isfinite",
                               .real = [](double x) -> double { return std::isfinite(x); },
                               .tuned = Math::isfinite,
                               .is_predicate = true});
constexpr UnaryOp logical_not_op({.name = "logical_not",
                                  .real = [](double x) -> double { return x == 0; },
                                  .tuned = Math::logical_not,
                                  .is_predicate = true});

template <FusedActivation activation>
constexpr UnaryRule activation_rule(std::string_view name) {
  return {
      .name = name,
      .real = [](double x) { return activate(activation, x); },
      .gradient =
          [](const Backward& b) { return Tensors{activation_gradient(activation, b.dy(), b.y())}; },
      .tuned = unary_math_of(activation)};
}
constexpr UnaryOp relu_op(activation_rule<FusedActivation::relu>("relu"));
constexpr UnaryOp tanh_op(activation_rule<FusedActivation::tanh>("tanh"));
constexpr UnaryOp sigmoid_op(activation_rule<FusedActivation::sigmoid>("sigmoid"));

}  // namespace

std::optional<FusedActivation> fused_activation_of(const OpDef& op) {
  if (&op == &relu_op) return FusedActivation::relu;
  if (&op == &tanh_op) return FusedActivation::tanh;
  if (&op == &sigmoid_op) return FusedActivation::sigmoid;
  return std::nullopt;
}

Tensor finish_product(Tensor product, const Tensors& inputs, FusedActivation activation) {
  if (inputs.size() == 3) product += inputs[2];
  for (const UnaryOp* op : {&relu_op, &tanh_op, &sigmoid_op}) {
    if (fused_activation_of(*op) == activation) return (*op)(product);
  }
  return product;
}

Tensor logits_of_sigmoid(const Tensor& probabilities) {
  const Tensor source = without_identities(probabilities);
  return node_of(source).is(sigmoid_op) ? node_of(source).inputs[0] : Tensor();
}

OpList unary_ops() {
  return {&negative_op,    &abs_op,   &sign_op,   &square_op, &sqrt_op,  &rsqrt_op,
          &reciprocal_op,  &exp_op,   &expm1_op,  &log_op,    &log1p_op, &sin_op,
          &cos_op,         &tan_op,   &arctan_op, &sinh_op,   &cosh_op,  &erf_op,
          &softplus_op,    &floor_op, &ceil_op,   &round_op,  &isnan_op, &isfinite_op,
          &logical_not_op, &relu_op,  &tanh_op,   &sigmoid_op};
}

}  // namespace detail

Tensor ops::negative(const Tensor& x) { return detail::negative_op(x); }
Tensor ops::abs(const Tensor& x) { return detail::abs_op(x); }
Tensor ops::sign(const Tensor& x) { return detail::sign_op(x); }
Tensor ops::square(const Tensor& x) { return detail::square_op(x); }
Tensor ops::sqrt(const Tensor& x) { return detail::sqrt_op(x); }
Tensor ops::rsqrt(const Tensor& x) { return detail::rsqrt_op(x); }
Tensor ops::reciprocal(const Tensor& x) { return detail::reciprocal_op(x); }
Tensor ops::exp(const Tensor& x) { return detail::exp_op(x); }
Tensor ops::expm1(const Tensor& x) { return detail::expm1_op(x); }
Tensor ops::log(const Tensor& x) { return detail::log_op(x); }
Tensor ops::log1p(const Tensor& x) { return detail::log1p_op(x); }
Tensor ops::sin(const Tensor& x) { return detail::sin_op(x); }
Tensor ops::cos(const Tensor& x) { return detail::cos_op(x); }
Tensor ops::tan(const Tensor& x) { return detail::tan_op(x); }
Tensor ops::arctan(const Tensor& x) { return detail::arctan_op(x); }
Tensor ops::sinh(const Tensor& x) { return detail::sinh_op(x); }
Tensor ops::cosh(const Tensor& x) { return detail::cosh_op(x); }
Tensor ops::erf(const Tensor& x) { return detail::erf_op(x); }
Tensor ops::softplus(const Tensor& x) { return detail::softplus_op(x); }
Tensor ops::floor(const Tensor& x) { return detail::floor_op(x); }
Tensor ops::ceil(const Tensor& x) { return detail::ceil_op(x); }
Tensor ops::round(const Tensor& x) { return detail::round_op(x); }
Tensor ops::isnan(const Tensor& x) { return detail::isnan_op(x); }
Tensor ops::isfinite(const Tensor& x) { return detail::isfinite_op(x); }
Tensor ops::logical_not(const Tensor& x) { return detail::logical_not_op(x); }
Tensor ops::relu(const Tensor& x) { return detail::relu_op(x); }
Tensor ops::tanh(const Tensor& x) { return detail::tanh_op(x); }
Tensor ops::sigmoid(const Tensor& x) { return detail::sigmoid_op(x); }

Tensor operator-(const Tensor& x) { return ops::negative(x); }
Tensor operator!(const Tensor& x) { return ops::logical_not(x); }

}  // namespace switchyard
