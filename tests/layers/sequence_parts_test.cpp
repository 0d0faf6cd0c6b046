// The parts of transformers, and Keras's cells. Keras's values are in keras_layers_test.cpp.
#include <switchyard/layers.hpp>

#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases sequences([] {
  const std::vector<Shape> in{{4, 2}}, two{{4, 2}, {3, 2}};
  return std::vector<LayerCase>{
      {[] { return SpectralNormalization(Dense(2), {.power_iterations = 2}); }, {{4, 3}}, {4, 2}},
      {[] { return RMSNormalization(); }, {{4, 3}}, {4, 3}},
      {[] {
         return EinsumDense("btd,dhe->bthe", {None, 2, 3}, {.bias_axes = "he"});
       },
       in,
       {4, 2, 3}},
      {[] { return LayerScale(0.5, 2); }, in, in[0]},
      {[] { return CustomScaleLayer(0.5); }, {{2}, {2}}, {2}},
      {[] { return AlphaDropout(0.3); }, in, in[0]},
      {[] { return GroupQueryAttention(3, 4, 2); }, two, in[0]},
      {[] { return Attention({.use_scale = true, .dropout = 0.2}); }, two, in[0]},
      {[] { return AdditiveAttention(); }, two, in[0]},
      {[] { return SimpleRNNCell(3); }, {{2}, {3}}, {3}},
      {[] { return LSTMCell(3); }, {{2}, {3}, {3}}, {3}},
      {[] { return GRUCell(3); }, {{2}, {3}}, {3}},
      {[] {
         return StackedRNNCells({GRUCell(3), SimpleRNNCell(2)});
       },
       {{2}, {3}, {2}},
       {2}},
      {[] { return Bidirectional(RNN(LSTMCell(3, {.dropout = 0.2}))); }, in, {6}},
  };
});

TEST(AlphaDropout, KeepsTheMeanAndTheVariance) {
  const Tensor x = Input({100'000});
  const Tensor y = AlphaDropout(0.3, {.seed = 1})(x, {.training = true});
  const Tensor dropped = ops::mean(ops::cast(ops::abs(y + 1.0595) < 1e-4, float32), 1);
  const Outputs got =
      Model(x, {ops::mean(y, 1), ops::var(y, 1), dropped}).predict(noise({1, 100'000}));
  EXPECT_NEAR(got[0].item<double>(), 0, 0.02);
  EXPECT_NEAR(got[1].item<double>(), 1, 0.02);
  EXPECT_NEAR(got[2].item<double>(), 0.3, 0.01);
}

TEST(EinsumDense, BadEquationsAreRefused) {
  EXPECT_TRUE(refuses([] { EinsumDense("ab,bc", {2}); }, {"input,kernel->output"}));
  EXPECT_TRUE(refuses([] { EinsumDense("a...b,bc->a...c", {2}); }, {"one end"}));
  EXPECT_TRUE(refuses([] { EinsumDense("abc,cd->abd", {2}); }, {"2 output sizes"}));
  EXPECT_TRUE(refuses([] { EinsumDense("abc,cd->abd", {5, 2})(Input({4, 3})); }, {"'b' is 4"}));
}

}  // namespace
}  // namespace switchyard::tests
