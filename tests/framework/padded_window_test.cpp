// Padding with zeros, which the passes fold into the convolution or the pooling after it.
#include <gtest/gtest.h>

#include "framework/planned_case.hpp"

namespace switchyard::tests {
namespace {

using Widths = std::vector<std::array<std::int64_t, 2>>;

OpCase convolved(std::string name, const Shape& x, const Shape& kernel, const Widths& widths,
                 const ops::PerAxis& strides = 1, const ops::PerAxis& dilation = 1,
                 double value = 0) {
  return {std::move(name),
          [=](In in) {
            return ops::conv(ops::pad(in[0], widths, value), in[1] * 0.2, strides, "valid",
                             dilation);
          },
          {noise(x), noise(kernel, 2)},
          {},
          1,
          true,
          4};
}

OpCase pooled(std::string name, bool averages, const Array& x, const Widths& widths, int size,
              int stride) {
  return {std::move(name),
          [=](In in) {
            return (averages ? ops::average_pool : ops::max_pool)(ops::pad(in[0], widths), size,
                                                                  stride, "valid");
          },
          {x},
          {},
          1};
}

std::vector<OpCase> folded_cases() {
  const Widths around{{0, 0}, {1, 1}, {1, 2}, {0, 0}};
  return {
      convolved("padded convolution", {2, 7, 6, 3}, {3, 3, 3, 5}, around, 2),
      convolved("padded depthwise convolution", {2, 7, 6, 17}, {3, 3, 1, 17}, around, 2),
      convolved("padded Winograd convolution", {2, 5, 4, 16}, {3, 3, 16, 16}, around),
      convolved("padded sequence", {2, 9, 16}, {3, 16, 16}, {{0, 0}, {4, 1}, {0, 0}}, 1, 2),
      convolved("window larger than the image", {2, 1, 1, 2}, {3, 3, 2, 2}, around),
      pooled("padded max pooling", false, noise({2, 4, 5, 67}), around, 3, 2),
      pooled("padded pools side by side", false, noise({2, 4, 3, 3}), around, 3, 3),
      pooled("padded average pooling", true, noise({2, 4, 5, 67}), around, 3, 1),
  };
}

std::vector<OpCase> kept_cases() {
  return {
      convolved("padded with ones", {2, 5, 2}, {3, 2, 3}, {{0, 0}, {1, 1}, {0, 0}}, 1, 1, 1),
      convolved("padded channels", {2, 5, 2}, {3, 3, 3}, {{0, 0}, {1, 1}, {0, 1}}),
      convolved("padded beyond the window", {2, 5, 2}, {2, 2, 3}, {{0, 0}, {2, 0}, {0, 0}}),
  };
}

const AddOpCases folded(folded_cases);
const AddOpCases added_kept_cases(kept_cases);

bool has_pad(const OpCase& c) {
  const PlannedCase planned(c, inputs_as(c, float32), PlannedCase::Mode::gradients);
  return std::ranges::any_of(planned.plan().main.steps, [](const detail::Step& step) {
    return std::string_view(step.node->op->name) == "pad";
  });
}

TEST(PaddedWindows, NeedNoPaddedCopy) {
  for (const OpCase& c : folded_cases()) EXPECT_FALSE(has_pad(c)) << c.name;
  for (const OpCase& c : kept_cases()) EXPECT_TRUE(has_pad(c)) << c.name;
}

TEST(PaddedWindows, LetAnEarlierZeroOfThePaddingTakeTheGradient) {
  const OpCase c = pooled("ties", false, floats({0, 0, 0, 0}, {1, 2, 2, 1}),
                          {{0, 0}, {0, 1}, {1, 1}, {0, 0}}, 2, 2);
  const std::vector<Array> inputs = inputs_as(c, float32);
  for_each_simd_target([&] {
    const Array dx = PlannedCase(c, inputs, PlannedCase::Mode::gradients).run(inputs).gradients[0];
    for (int i = 0; i < 4; ++i) EXPECT_EQ(dx.values<float>()[i] != 0, i == 1) << i;
  });
}

}  // namespace
}  // namespace switchyard::tests
