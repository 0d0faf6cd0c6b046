// The spread that kernels of more than two axes start with. The fans are those of Keras 3.15.
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/convolution.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

void expect_fan(const Array& kernel, double fan) {
  double squares = 0;
  for (const double value : values_of(kernel)) squares += value * value;
  // At least 4,000 values, so this is over four deviations.
  EXPECT_NEAR(static_cast<double>(kernel.size()) / squares / fan, 1, 0.07) << kernel.shape();
}

Initializer by(const char* mode) { return initializers::VarianceScaling({.mode = mode}); }

TEST(Fans, OfAttentionCountHeadsOnTheirOwnSide) {
  const Tensor x = Input({4, 256});
  const auto kernels = [&](MultiHeadAttentionOptions options) {
    options.use_bias = false;
    options.use_gate = true;
    const MultiHeadAttention attention(8, 4, options);
    attention(x, x);
    return attention.get_weights();
  };
  for (const Array& kernel : kernels({})) expect_fan(kernel, (256 + 32) / 2.0);
  const auto in = kernels({.kernel_initializer = by("fan_in")});
  const auto out = kernels({.kernel_initializer = by("fan_out")});
  ASSERT_EQ(in.size(), 5U);
  for (std::size_t i = 0; i < 5; ++i) {
    expect_fan(in[i], i < 4 ? 256 : 32);
    expect_fan(out[i], i < 4 ? 32 : 256);
  }
}

TEST(Fans, OfConvolutionsCountTheWindowOnBothSides) {
  for (const bool in : {true, false}) {
    const Initializer initializer = by(in ? "fan_in" : "fan_out");
    const auto expect_fans = [&](const Layer& layer, int weight, double fan_in, double fan_out) {
      (void)layer(Input({8, 8, 128}));
      expect_fan(layer.get_weights()[weight], in ? fan_in : fan_out);
    };
    expect_fans(Conv2D(16, 3, {.groups = 2, .kernel_initializer = initializer}), 0, 9 * 64, 9 * 16);
    expect_fans(Conv2DTranspose(16, 3, {.kernel_initializer = initializer}), 0, 9 * 16, 9 * 128);
    expect_fans(DepthwiseConv2D(3, {.depth_multiplier = 4, .depthwise_initializer = initializer}),
                0, 9 * 128, 9 * 4);
    expect_fans(SeparableConv2D(32, 3, {.pointwise_initializer = initializer}), 1, 128, 32);
  }
}

}  // namespace
}  // namespace switchyard::tests
