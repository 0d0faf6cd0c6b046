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

constexpr Case convolutions[] = {
    {"direct", 2, {23, 4, 2, 1, 2}, {30, 3, 1, 1, 1}, 3, 35},
    {"deep", 1, {90, 8, 1, 7}, {}, 90, 70},
    {"groups", 2, {7, 2, 1, 1, 2, 3}, {6, 3}, 6, 10, 2},
    {"strided 1x1", 1, {9, 1, 2}, {10, 1, 2}, 700, 150},
    {"windows side by side", 3, {20, 2, 2}, {27, 3, 3}, 7, 40},
    {"few filters", 3, {21, 3, 2, 0, 1}, {20, 3, 2, 0, 1}, 3, 16},
    {"depthwise 3x3", 2, {13, 3, 1, 1, 1}, {19, 3, 1, 1, 1}, 21, 21, 21},
    {"depthwise 3x3, strided", 2, {14, 3, 2, 0, 1}, {19, 3, 2, 1, 1}, 35, 35, 35},
    {"depthwise 5x5", 1, {3, 5, 1, 2, 2}, {9, 5, 1, 4}, 16, 16, 16},
    {"depthwise 5x5, strided", 1, {12, 5, 2, 1, 2}, {20, 5, 2}, 17, 17, 17},
    {"depthwise 7x7", 1, {7, 7, 1, 3, 3}, {2, 7, 1, 3, 3}, 40, 40, 40},
    {"depthwise 7x7, strided", 1, {9, 7, 2, 3, 3}, {23, 7, 2, 2, 3}, 18, 18, 18},
    {"depthwise in strips", 1, {50, 3, 2, 1, 1}, {40, 2}, 150, 150, 150},
    {"depthwise with gaps", 2, {14, 2, 4, 1, 2, 6}, {31, 4, 3, 5, 1, 2}, 19, 19, 19},
    {"depthwise on few channels", 3, {6, 3, 1, 1, 1}, {11, 3, 1, 1, 1}, 3, 3, 3},
    {"depthwise sequence", 2, {45, 5, 1, 4}, {}, 24, 24, 24},
    {"Winograd 4x4", 3, {19, 3, 1, 1, 1}, {23, 3, 1, 1, 1}, 17, 35},
    {"Winograd 4x4, unevenly padded", 1, {18, 3, 1, 2}, {14, 3}, 40, 16},
    {"Winograd 2x2", 6, {2, 3, 1, 1, 1}, {5, 3, 1, 0, 2}, 70, 50},
    {"Winograd with every width of tile", 1, {7, 3, 1, 1, 1}, {5, 3, 1, 2, 1}, 75, 115},
    {"Winograd on one pixel", 5, {1, 3, 1, 1, 1}, {1, 3, 1, 1, 1}, 16, 16},
    {"Winograd with many weights", 1, {16, 3, 1, 1, 1}, {15, 3, 1, 1, 1}, 260, 70},
    {"Winograd on a sequence", 2, {301, 3, 1, 1, 1}, {}, 33, 40},
    {"Winograd on a dilated sequence", 3, {50, 3, 1, 14, 0, 7}, {}, 16, 19},
    {"Winograd with a dilation beyond the sequence", 2, {9, 3, 1, 32, 0, 16}, {}, 16, 16},
    {"Winograd on columns", 2, {13, 3, 1, 1, 0, 2}, {5}, 20, 16},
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
  for (const Case& one : convolutions) {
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
        const auto packed = threads == 1 ? pack_for_forward(c, data.weights) : nullptr;
        data.packed = static_cast<const float*>(packed.get());
        run_tuned(c, data, threads);
        expect_same(y, expected);
      }
    });
  }
}

struct ConvolutionGradients {
  explicit ConvolutionGradients(const Operands& operands)
      : dx(operands.x.size(), NAN),
        dweights(operands.weights.size(), NAN),
        dbias(operands.bias.size(), NAN) {}

  ConvolutionBackward<float> backward(const Operands& operands, const Values& dy, const Values& y) {
    return {.dy = dy.data(),
            .y = y.data(),
            .x = operands.x.data(),
            .weights = operands.weights.data(),
            .dx = dx.data(),
            .dweights = dweights.data(),
            .dbias = dbias.data()};
  }

  Values dx, dweights, dbias;
};

TEST(ConvolutionKernels, FindTheGradients) {
  for (const Case& one : convolutions) {
    SCOPED_TRACE(one.name);
    Convolution c = one.convolution();
    c.activation = c.images > 1 ? FusedActivation::relu : FusedActivation::none;
    const Operands operands(c);
    const Values y = random_values(c.pixels() * c.filters, 4);
    const Values dy = random_values(c.pixels() * c.filters, 5, ceil_div(c.pixels(), 64));
    ConvolutionGradients expected(operands);
    general_convolution(c, expected.backward(operands, dy, y));
    for_each_simd_target([&] {
      for (const int threads : {1, 3}) {
        ConvolutionGradients actual(operands);
        run_tuned(c, actual.backward(operands, dy, y), threads);
        expect_same(actual.dx, expected.dx);
        expect_same(actual.dweights, expected.dweights);
        expect_same(actual.dbias, expected.dbias);
      }
    });
  }
}

TEST(ConvolutionKernels, BoundsLetNanThrough) {
  for (const Case& one : convolutions) {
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
