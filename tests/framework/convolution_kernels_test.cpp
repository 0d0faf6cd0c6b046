// The tuned convolution kernels against the general ones, below the graph.
#include <gtest/gtest.h>

#include <random>

#include "graph/op.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/kernel.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace detail;
using Values = std::vector<float>;

struct Axis {
  Index input = 1, size = 1, stride = 1, before = 0, after = 0, dilation = 1;

  Window window() const {
    Window w{input, 0, size, stride, dilation, before};
    w.output = (input + before + after - w.extent()) / stride + 1;
    return w;
  }
};

struct Case {
  const char* name;
  Index images;
  Axis vertical, horizontal;
  Index channels, filters, groups = 1;

  Convolution convolution() const {
    return {images, channels, filters, groups, vertical.window(), horizontal.window()};
  }
};

constexpr Case cases[] = {
    {"direct", 2, {23, 4, 2, 1, 2}, {30, 3, 1, 1, 1}, 3, 35},
    {"deep", 1, {90, 8, 1, 7}, {}, 90, 70},
    {"groups", 2, {7, 2, 1, 1, 2, 3}, {6, 3}, 6, 10, 2},
    {"depthwise", 2, {13, 3, 1, 1, 1}, {19, 3, 2, 0, 1}, 21, 21, 21},
    {"Winograd", 2, {19, 3, 1, 1, 1}, {13, 3, 1, 1, 1}, 17, 18},
};

Values random_values(Index count, unsigned seed, Index terms = 1) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, 1 / std::sqrt(static_cast<float>(terms)));
  Values values(count);
  for (float& value : values) value = normal(generator);
  return values;
}

struct Operands {
  explicit Operands(const Convolution& c)
      : x(random_values(c.images * c.image_size(), 1)),
        weights(random_values(c.depth() * c.filters, 2, c.depth())),
        bias(random_values(c.filters, 3)) {}

  ConvolutionForward<float> forward(Values& y) const {
    return {.x = x.data(), .weights = weights.data(), .bias = bias.data(), .y = y.data()};
  }

  Values x, weights, bias;
};

template <class Data>
void run_tuned(const Convolution& c, const Data& data, int thread_count) {
  Arena arena(true);
  Threads threads(thread_count);
  const RunContext context{.arena = &arena, .threads = &threads, .tuned = true};
  const OpDef op{};
  const Attributes attributes;
  Kernel kernel(op, attributes, {}, nullptr, nullptr, context);
  tuned_convolution(c, data, kernel);
}

void expect_same(const Values& actual, const Values& expected) {
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i]))) continue;
    ASSERT_NEAR(actual[i], expected[i], 1e-4 * (1 + std::abs(expected[i]))) << "at " << i;
  }
}

// Shows a value that is finished twice, never, or under the wrong position.
class AddPosition final : public Finisher {
 public:
  static float term(Index row, Index column) {
    return static_cast<float>(1 + row % 7 + column % 5);
  }

  void finish(const Region& region, float* y, Index stride) const override {
    for (Index i = 0; i < region.rows; ++i) {
      for (Index j = 0; j < region.columns; ++j)
        y[i * stride + j] += term(region.first_row + i, region.first_column + j);
    }
  }
};

TEST(ConvolutionKernels, BoundAndThenFinishEachOutputOnce) {
  for (const Case& one : cases) {
    SCOPED_TRACE(one.name);
    const Convolution c = one.convolution();
    const Operands operands(c);
    const Bounds bounds{-0.5F, 1};
    const AddPosition finisher;
    Values expected(c.pixels() * c.filters);
    general_convolution(c, operands.forward(expected));
    for (Index i = 0; i < std::ssize(expected); ++i) {
      expected[i] = std::clamp(expected[i], bounds.low, bounds.high) +
                    AddPosition::term(i / c.filters, i % c.filters);
    }
    for_each_simd_target([&] {
      for (const int threads : {1, 3}) {
        Values y(expected.size(), NAN);
        ConvolutionForward<float> data = operands.forward(y);
        data.bounds = bounds;
        data.finisher = &finisher;
        run_tuned(c, data, threads);
        expect_same(y, expected);
      }
    });
  }
}

TEST(ConvolutionKernels, BoundsLetNanThrough) {
  for (const Case& one : cases) {
    SCOPED_TRACE(one.name);
    const Convolution c = one.convolution();
    Operands operands(c);
    operands.bias[1] = NAN;
    for_each_simd_target([&] {
      Values y(c.pixels() * c.filters);
      ConvolutionForward<float> data = operands.forward(y);
      data.bounds = {0, 6};
      run_tuned(c, data, 1);
      for (Index i = 0; i < std::ssize(y); ++i) ASSERT_EQ(std::isnan(y[i]), i % c.filters == 1);
    });
  }
}

}  // namespace
}  // namespace switchyard::tests
