// Element-wise ops of two tensors, with broadcasting.
#include <cmath>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/predicates.hpp"
#include "ops/elementwise.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// What the gradient for one side sees: y = op(a, b). Broadcasting is undone afterwards.
struct Sides {
  const Tensor &dy, &a, &b, &y;
};
using SideGradient = Tensor (*)(const Sides&);

enum class Domain : std::uint8_t {
  reals,      // Integers are taken as float32.
  numbers,    // Booleans are taken as int32.
  predicate,  // Takes any dtype, and gives booleans.
};

struct BinaryRule {
  std::string_view name;
  Domain domain = Domain::numbers;
  BinaryFunction<double> real;
  BinaryFunction<Index> integer = nullptr;
  Math tuned = Math::none;
  // For a predicate. False if it leaves this dtype to another kernel.
  bool (*tuned_predicate)(Kernel&) = nullptr;
  SideGradient a_gradient = nullptr;
  SideGradient b_gradient = nullptr;
  unsigned flags = 0;
};

StridedLoop<2> loop_of(const Kernel& k) {
  const Dims& shape = k.out(0).shape;
  return {shape,
          {broadcast_strides(k.in(0).shape, shape), broadcast_strides(k.in(1).shape, shape)}};
}

template <class Test>
bool run_predicate(Kernel& k) {
  const auto map = [&]<class T>(T) {
    map_predicate<Test>(loop_of(k), k.in(0).as<T>(), k.in(1).as<T>(), k.out(0).as<std::uint8_t>());
    return true;
  };
  const DType dtype = k.in(0).dtype;
  if (size_of(dtype) == 1) return map(std::uint8_t{});
  return dtype == int32 && map(std::int32_t{});
}

struct BinaryOp : OpDef {
  explicit constexpr BinaryOp(const BinaryRule& given)
      : OpDef{.name = given.name,
              .min_inputs = 2,
              .flags = works_in_place | given.flags,
              .infer = given.domain == Domain::predicate ? infer_predicate
                       : given.domain == Domain::numbers ? infer_any
                                                         : infer_real,
              .kernel = run,
              .gradient = differentiate,
              .row_wise = row_wise_if_broadcast,
              .math = given.tuned},
        rule(given) {}

  Tensor operator()(const Operand& a, const Operand& b) const {
    const DType floor = rule.domain == Domain::predicate ? boolean
                        : rule.domain == Domain::numbers ? int32
                                                         : float32;
    auto [left, right] = TensorAccess::promote(a, b, floor);
    return apply(*this, {std::move(left), std::move(right)});
  }

  static void infer_any(Inference& in) {
    in.need_same_dtype(0, 2);
    in.outputs[0].shape = broadcast(in.shape(0), in.shape(1));
  }

  static void infer_real(Inference& in) {
    in.need_reals(0, 2);
    infer_any(in);
  }

  static void infer_predicate(Inference& in) {
    in.outputs[0].dtype = boolean;
    infer_any(in);
  }

  static void run(Kernel& k) {
    const BinaryRule& own = static_cast<const BinaryOp&>(k.op()).rule;
    if (k.tuned() && own.tuned_predicate != nullptr && own.tuned_predicate(k)) return;
    if (run_as_formula(k)) return;
    const Value& y = k.out(0);
    const auto general = [&]<class T>(BinaryFunction<T> function) {
      T* values = widened<T>(k, k.in(0), y.shape);
      general_map(function, values, widened<T>(k, k.in(1), y.shape), values, y.size);
      narrow_into(y, values);
    };
    is_real(k.in(0).dtype) ? general(own.real) : general(own.integer);
  }

  static Tensors differentiate(const Backward& b) {
    const BinaryRule& own = static_cast<const BinaryOp&>(b.op).rule;
    Tensors gradients(2);
    for (const int side : {0, 1}) {
      const SideGradient rule_for_side = side == 0 ? own.a_gradient : own.b_gradient;
      if (!b.needed[side] || rule_for_side == nullptr) continue;
      gradients[side] =
          unbroadcast(b, side, rule_for_side({b.dy(), b.inputs[0], b.inputs[1], b.y()}));
    }
    return gradients;
  }

  BinaryRule rule;
};

Index floor_quotient(Index a, Index b) {
  require(b != 0, "integer division by zero");
  if (b == -1) return wrapping_multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

Index integer_power(Index base, Index exponent) {
  require(exponent >= 0, "an integer cannot be raised to the negative power {}", exponent);
  Index result = 1;
  for (; exponent > 0; exponent /= 2, base = wrapping_multiply(base, base)) {
    if (exponent % 2 == 1) result = wrapping_multiply(result, base);
  }
  return result;
}

Index wrapping_subtract(Index a, Index b) { return wrapping_add(a, wrapping_multiply(b, -1)); }

Index integer_mod(Index a, Index b) {
  return wrapping_subtract(a, wrapping_multiply(floor_quotient(a, b), b));
}

Tensor unchanged_gradient(const Sides& s) { return s.dy; }

constinit const BinaryOp add_op({.name = "add",
                                 .real = [](double a, double b) { return a + b; },
                                 .integer = wrapping_add,
                                 .tuned = Math::add,
                                 .a_gradient = unchanged_gradient,
                                 .b_gradient = unchanged_gradient});
constinit const BinaryOp subtract_op({.name = "subtract",
                                      .real = [](double a, double b) { return a - b; },
                                      .integer = wrapping_subtract,
                                      .tuned = Math::subtract,
                                      .a_gradient = unchanged_gradient,
                                      .b_gradient = [](const Sides& s) { return -s.dy; }});
constinit const BinaryOp multiply_op({.name = "multiply",
                                      .real = [](double a, double b) { return a * b; },
                                      .integer = wrapping_multiply,
                                      .tuned = Math::multiply,
                                      .a_gradient = [](const Sides& s) { return s.dy * s.b; },
                                      .b_gradient = [](const Sides& s) { return s.dy * s.a; }});
constinit const BinaryOp divide_op({.name = "divide",
                                    .domain = Domain::reals,
                                    .real = [](double a, double b) { return a / b; },
                                    .tuned = Math::divide,
                                    .a_gradient = [](const Sides& s) { return s.dy / s.b; },
                                    .b_gradient =
                                        [](const Sides& s) { return -s.dy * s.y / s.b; }});
constinit const BinaryOp floor_divide_op({.name = "floor_divide",
                                          .real = [](double a,
                                                     double b) { return std::floor(a / b); },
                                          .integer = floor_quotient,
                                          .tuned = Math::floor_divide});
constinit const BinaryOp mod_op({.name = "mod",
                                 .real = floored_mod,
                                 .integer = integer_mod,
                                 .tuned = Math::mod,
                                 .a_gradient = unchanged_gradient,
                                 .b_gradient = [](const Sides& s) {
                                   return -s.dy * ops::floor_divide(s.a, s.b);
                                 }});
constinit const BinaryOp power_op({.name = "power",
                                   .real = [](double a, double b) { return std::pow(a, b); },
                                   .integer = integer_power,
                                   .tuned = Math::power,
                                   .a_gradient =
                                       [](const Sides& s) {
                                         return s.dy * s.b *
                                                ops::power(s.a, ops::where(s.b == 0, 1, s.b - 1));
                                       },
                                   .b_gradient =
                                       [](const Sides& s) {
                                         return s.dy * s.y * ops::log(ops::where(s.a > 0, s.a, 1));
                                       }});
constinit const BinaryOp maximum_op(
    {.name = "maximum",
     .real = larger<double>,
     .integer = larger<Index>,
     .tuned = Math::maximum,
     .a_gradient = [](const Sides& s) { return ops::where(s.a >= s.b, s.dy, 0); },
     .b_gradient = [](const Sides& s) { return ops::where(s.a >= s.b, 0, s.dy); }});
constinit const BinaryOp minimum_op(
    {.name = "minimum",
     .real = smaller<double>,
     .integer = smaller<Index>,
     .tuned = Math::minimum,
     .a_gradient = [](const Sides& s) { return ops::where(s.a <= s.b, s.dy, 0); },
     .b_gradient = [](const Sides& s) { return ops::where(s.a <= s.b, 0, s.dy); }});

template <class Test>
constexpr BinaryRule predicate(std::string_view name, Math math, Test /*test*/) {
  return {.name = name,
          .domain = Domain::predicate,
          .real = [](double a, double b) -> double { return Test()(a, b); },
          .integer = [](Index a, Index b) -> Index { return Test()(a, b); },
          .tuned = math,
          .tuned_predicate = run_predicate<Test>};
}
constinit const BinaryOp equal_op(predicate("equal", Math::equal, std::equal_to()));
constinit const BinaryOp not_equal_op(predicate("not_equal", Math::not_equal, std::not_equal_to()));
constinit const BinaryOp less_op(predicate("less", Math::less, std::less()));
constinit const BinaryOp less_equal_op(predicate("less_equal", Math::less_equal,
                                                 std::less_equal()));
constinit const BinaryOp greater_op(predicate("greater", Math::greater, std::greater()));
constinit const BinaryOp greater_equal_op(predicate("greater_equal", Math::greater_equal,
                                                    std::greater_equal()));
// min and max stand for && and ||, which would branch inside the loop.
constinit const BinaryOp logical_and_op(predicate("logical_and", Math::logical_and,
                                                  [](auto a, auto b) {
                                                    return std::min(a != 0, b != 0);
                                                  }));
constinit const BinaryOp logical_or_op(predicate("logical_or", Math::logical_or,
                                                 [](auto a, auto b) {
                                                   return std::max(a != 0, b != 0);
                                                 }));
constinit const BinaryOp logical_xor_op(predicate("logical_xor", Math::logical_xor,
                                                  [](auto a, auto b) {
                                                    return (a != 0) != (b != 0);
                                                  }));

// These take the gradient at an activation's output, and that output.
template <FusedActivation activation>
constexpr BinaryRule gradient_rule(std::string_view name, SideGradient for_output) {
  return {.name = name,
          .domain = Domain::reals,
          .real = [](double dy, double y) { return activation_gradient(activation, dy, y); },
          .tuned = gradient_math_of(activation),
          .a_gradient = [](const Sides& s) { return activation_gradient(activation, s.dy, s.b); },
          .b_gradient = for_output,
          .flags = is_internal};
}
constinit const BinaryOp relu_gradient_op(gradient_rule<FusedActivation::relu>("relu_gradient",
                                                                               nullptr));
constinit const BinaryOp tanh_gradient_op(gradient_rule<FusedActivation::tanh>(
    "tanh_gradient", [](const Sides& s) { return s.dy * s.a * s.b * -2; }));
constinit const BinaryOp sigmoid_gradient_op(gradient_rule<FusedActivation::sigmoid>(
    "sigmoid_gradient", [](const Sides& s) { return s.dy * s.a * (1 - 2 * s.b); }));

}  // namespace

Tensor activation_gradient(FusedActivation activation, const Tensor& dy, const Tensor& y) {
  if (activation == FusedActivation::relu) return relu_gradient_op(dy, y);
  if (activation == FusedActivation::tanh) return tanh_gradient_op(dy, y);
  return activation == FusedActivation::sigmoid ? sigmoid_gradient_op(dy, y) : dy;
}

OpList binary_ops() {
  return {&add_op,           &subtract_op,      &multiply_op,
          &divide_op,        &floor_divide_op,  &mod_op,
          &power_op,         &maximum_op,       &minimum_op,
          &equal_op,         &not_equal_op,     &less_op,
          &less_equal_op,    &greater_op,       &greater_equal_op,
          &logical_and_op,   &logical_or_op,    &logical_xor_op,
          &relu_gradient_op, &tanh_gradient_op, &sigmoid_gradient_op};
}

}  // namespace detail

Tensor ops::add(const Operand& a, const Operand& b) { return detail::add_op(a, b); }
Tensor ops::subtract(const Operand& a, const Operand& b) { return detail::subtract_op(a, b); }
Tensor ops::multiply(const Operand& a, const Operand& b) { return detail::multiply_op(a, b); }
Tensor ops::divide(const Operand& a, const Operand& b) { return detail::divide_op(a, b); }
Tensor ops::floor_divide(const Operand& a, const Operand& b) {
  return detail::floor_divide_op(a, b);
}
Tensor ops::mod(const Operand& a, const Operand& b) { return detail::mod_op(a, b); }
Tensor ops::maximum(const Operand& a, const Operand& b) { return detail::maximum_op(a, b); }
Tensor ops::minimum(const Operand& a, const Operand& b) { return detail::minimum_op(a, b); }
Tensor ops::equal(const Operand& a, const Operand& b) { return detail::equal_op(a, b); }
Tensor ops::not_equal(const Operand& a, const Operand& b) { return detail::not_equal_op(a, b); }
Tensor ops::less(const Operand& a, const Operand& b) { return detail::less_op(a, b); }
Tensor ops::less_equal(const Operand& a, const Operand& b) { return detail::less_equal_op(a, b); }
Tensor ops::greater(const Operand& a, const Operand& b) { return detail::greater_op(a, b); }
Tensor ops::greater_equal(const Operand& a, const Operand& b) {
  return detail::greater_equal_op(a, b);
}
Tensor ops::logical_and(const Operand& a, const Operand& b) { return detail::logical_and_op(a, b); }
Tensor ops::logical_or(const Operand& a, const Operand& b) { return detail::logical_or_op(a, b); }
Tensor ops::logical_xor(const Operand& a, const Operand& b) { return detail::logical_xor_op(a, b); }
Tensor ops::power(const Operand& base, const Operand& exponent) {
  return detail::power_op(base, exponent);
}

Tensor ops::clip(const Tensor& x, const Operand& low, const Operand& high) {
  return minimum(maximum(x, low), high);
}

Tensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b); }
Tensor operator-(const Operand& a, const Operand& b) { return ops::subtract(a, b); }
Tensor operator*(const Operand& a, const Operand& b) { return ops::multiply(a, b); }
Tensor operator/(const Operand& a, const Operand& b) { return ops::divide(a, b); }
Tensor operator%(const Operand& a, const Operand& b) { return ops::mod(a, b); }
Tensor operator==(const Operand& a, const Operand& b) { return ops::equal(a, b); }
Tensor operator!=(const Operand& a, const Operand& b) { return ops::not_equal(a, b); }
Tensor operator<(const Operand& a, const Operand& b) { return ops::less(a, b); }
Tensor operator<=(const Operand& a, const Operand& b) { return ops::less_equal(a, b); }
Tensor operator>(const Operand& a, const Operand& b) { return ops::greater(a, b); }
Tensor operator>=(const Operand& a, const Operand& b) { return ops::greater_equal(a, b); }
Tensor operator&(const Operand& a, const Operand& b) { return ops::logical_and(a, b); }
Tensor operator|(const Operand& a, const Operand& b) { return ops::logical_or(a, b); }

}  // namespace switchyard
