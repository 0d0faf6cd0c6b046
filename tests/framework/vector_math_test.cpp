#include "kernels/vector_math.hpp"

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using detail::UnaryMath;

// The largest error over a sweep, in units of `unit(exact)`.
double worst_error(UnaryMath math, double (*exact)(double), double low, double high,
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
    EXPECT_LE(worst_error(UnaryMath::exp, std::exp, -86, 88.7, last_place), 4);
    EXPECT_LE(worst_error(UnaryMath::tanh, std::tanh, -11, 11.1, last_place), 4);
    EXPECT_LE(worst_error(UnaryMath::tanh, std::tanh, 1e-6, 0.5, last_place), 4);
    EXPECT_LE(worst_error(
                  UnaryMath::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, -86, 30,
                  last_place),
              4);
    EXPECT_LE(worst_error(UnaryMath::expm1, std::expm1, -90, 88.7, last_place), 4);
    EXPECT_LE(worst_error(UnaryMath::expm1, std::expm1, -0.7, 0.71, last_place), 4);
    EXPECT_LE(worst_error(
                  UnaryMath::softplus, [](double x) { return std::log1p(std::exp(x)); }, -86, 90,
                  last_place),
              4);
    EXPECT_LE(worst_error(UnaryMath::erf, std::erf, -5, 5, [](double) { return 1.0; }), 5e-7);
  });
}

}  // namespace
}  // namespace switchyard::tests
