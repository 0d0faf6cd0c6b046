// A pointwise convolution, an activation and a depthwise convolution, run a few rows at a time.
#include "framework/planned_case.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;
using Mode = PlannedCase::Mode;
using Activation = Tensor (*)(const Tensor&);

Tensor linear(const Tensor& x) { return x; }

struct ExpandedBlock {
  Activation first = relu6, second = relu6;
  int size = 3, stride = 1, dilation = 1;
  const char* padding = "same";
  bool has_biases = true, has_shortcut = false;
};

OpCase expanded(const ExpandedBlock& b, int images = 1) {
  return {
      "expanded depthwise",
      [=](In in) {
        const auto biased = [&](const Tensor& x, int i) { return b.has_biases ? x + in[i] : x; };
        const Tensor wide = b.first(biased(conv(in[0], in[1]), 2));
        const Tensor y = b.second(biased(conv(wide, in[3], b.stride, b.padding, b.dilation), 4));
        return b.has_shortcut ? y + wide : y;
      },
      {noise({images, 45, 43, 3}), noise({1, 1, 3, 70}, 2), noise({70}, 3),
       noise({b.size, b.size, 1, 70}, 4), noise({70}, 5)},
      {},
      1,
      false};
}

const AddOpCases expanded_depthwise_cases([] { return std::vector{expanded({.stride = 2}, 2)}; });

bool is_joined(const PlannedCase& planned) {
  return std::ranges::any_of(planned.plan().main.steps, [](const detail::Step& step) {
    return step.op->name == "expanded_depthwise";
  });
}

TEST(ExpandedDepthwise, GivesWhatItsPartsGive) {
  for (const ExpandedBlock& b : {ExpandedBlock{silu, silu, 5, 2}, ExpandedBlock{relu, relu, 7},
                                 ExpandedBlock{ops::tanh, ops::sigmoid, 3, 1, 4},
                                 ExpandedBlock{linear, hard_silu, 2, 3, 1, "valid", false},
                                 ExpandedBlock{.has_shortcut = true}}) {
    for (const int images : {1, 3}) {
      const OpCase c = expanded(b, images);
      Array want;
      on_reference_path([&] { want = PlannedCase(c, c.inputs, Mode::value).run(c.inputs).value; });
      for (const Mode mode : {Mode::value, Mode::value_with_constant_weights}) {
        PlannedCase planned(c, c.inputs, mode);
        EXPECT_EQ(is_joined(planned), !b.has_shortcut);
        EXPECT_TRUE(near(planned.run(c.inputs).value, want, 1e-4));
      }
    }
  }
}

TEST(ExpandedDepthwise, IsNotUsedWithGradients) {
  const OpCase c = expanded({});
  EXPECT_FALSE(is_joined(PlannedCase(c, c.inputs, Mode::gradients)));
}

}  // namespace
}  // namespace switchyard::tests
