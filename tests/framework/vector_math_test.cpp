#include "kernels/vector_math.hpp"

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using detail::Math;

// The largest error over a sweep, in units of `unit(exact)`.
double worst_error(Math math, double (*exact)(double), double low, double high,
                   double (*unit)(double)) {
  constexpr int count = 100'003;
  std::vector<float> x(count);
  std::vector<float> y(count);
  for (int i = 0; i < count; ++i) x[i] = static_cast<float>(low + (high - low) * i / count);
  detail::map_unary(math, x.data(), y.data(), count);
  double worst = 0;
  for (int i = 0; i < count; ++i)
    worst = std::max(worst, std::abs(y[i] - exact(x[i])) / unit(exact(x[i])));
  return worst;
}

double last_place(double value) { return std::ldexp(1.0, std::ilogb(value) - 23); }

TEST(VectorMath, StaysWithinItsStatedError) {
  for_each_simd_target([] {
    EXPECT_LE(worst_error(Math::exp, std::exp, -86, 88.7, last_place), 4);
    EXPECT_LE(worst_error(Math::tanh, std::tanh, -11, 11.1, last_place), 4);
    EXPECT_LE(worst_error(Math::tanh, std::tanh, 1e-6, 0.5, last_place), 4);
    EXPECT_LE(
        worst_error(
            Math::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -86, 30, last_place),
        4);
    EXPECT_LE(worst_error(Math::expm1, std::expm1, -90, 88.7, last_place), 4);
    EXPECT_LE(worst_error(Math::expm1, std::expm1, -0.7, 0.71, last_place), 4);
    EXPECT_LE(
        worst_error(
            Math::softplus, [](double x) { return std::log1p(std::exp(x)); }, -86, 90, last_place),
        4);
    EXPECT_LE(worst_error(Math::erf, std::erf, -5, 5, [](double) { return 1.0; }), 5e-7);
    EXPECT_LE(worst_error(Math::log1p, std::log1p, -0.999, 30, last_place), 6);
    EXPECT_LE(worst_error(Math::log1p, std::log1p, 1e-9, 1e-4, last_place), 6);
    EXPECT_LE(worst_error(Math::sin, std::sin, -50'000, 50'000, [](double) { return 1.0; }), 3e-7);
    EXPECT_LE(worst_error(Math::cos, std::cos, -50'000, 50'000, [](double) { return 1.0; }), 3e-7);
    EXPECT_LE(worst_error(Math::tan, std::tan, -50'000, 50'001, last_place), 1);
    EXPECT_LE(worst_error(Math::arctan, std::atan, -40, 41, last_place), 4);
    EXPECT_LE(worst_error(Math::sinh, std::sinh, -89, 89.1, last_place), 10);
    EXPECT_LE(worst_error(Math::cosh, std::cosh, -89, 89.1, last_place), 10);
  });
}

std::vector<float> awkward_values() {
  std::vector<float> values{std::nanf("")};
  for (const float size : {0.F, 1e-30F, 0.1F, 0.5F, 1.F, 1.5F, 2.F, 2.5F, 3.F, 7.F, 49.F, 8388609.F,
                           3e9F, 1e30F, 3e38F, std::numeric_limits<float>::infinity()}) {
    values.insert(values.end(), {size, -size});
  }
  return values;
}

void expect_on_awkward_values(Math math, double (*exact)(double, double), double tolerance) {
  const std::vector<float> a = awkward_values();
  std::vector<float> y(a.size());
  for (const float b : a) {
    detail::map_binary(math, a.data(), std::vector(a.size(), b).data(), y.data(), std::ssize(a));
    for (std::size_t i = 0; i < a.size(); ++i) {
      const auto want = static_cast<float>(exact(a[i], b));
      EXPECT_TRUE(y[i] == want || (std::isnan(y[i]) && std::isnan(want)) ||
                  (std::isfinite(want) && std::abs(y[i] - want) <= tolerance * std::abs(want)))
          << "function " << static_cast<int>(math) << " of " << a[i] << " and " << b << " is "
          << y[i] << ", not " << want;
    }
  }
}

template <double (*exact)(double)>
void expect_on_awkward_values(Math math, double tolerance) {
  expect_on_awkward_values(
      math, [](double x, double /*unused*/) { return exact(x); }, tolerance);
}

TEST(VectorMath, TreatsAwkwardValuesAsTheStandardLibraryDoes) {
  for_each_simd_target([] {
    expect_on_awkward_values(Math::power, std::pow, 1.2e-7);
    expect_on_awkward_values(Math::mod, detail::floored_mod, 0);
    expect_on_awkward_values(
        Math::floor_divide, [](double a, double b) { return std::floor(a / b); }, 0);
    expect_on_awkward_values<std::floor>(Math::floor, 0);
    expect_on_awkward_values<std::ceil>(Math::ceil, 0);
    expect_on_awkward_values<std::nearbyint>(Math::round, 0);
    expect_on_awkward_values<std::log1p>(Math::log1p, 1e-6);
    expect_on_awkward_values<std::sin>(Math::sin, 1e-6);
    expect_on_awkward_values<std::cos>(Math::cos, 1e-6);
    expect_on_awkward_values<std::tan>(Math::tan, 1e-6);
    expect_on_awkward_values<std::atan>(Math::arctan, 1e-6);
    expect_on_awkward_values<std::sinh>(Math::sinh, 1e-6);
    expect_on_awkward_values<std::cosh>(Math::cosh, 1e-6);
    expect_on_awkward_values<std::erf>(Math::erf, 5e-7);
  });
}

}  // namespace
}  // namespace switchyard::tests
