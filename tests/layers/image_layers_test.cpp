#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/resizing.hpp>
#include <switchyard/predictor.hpp>
#include <switchyard/profile.hpp>

#include "catalog/catalog.hpp"
#include "layers/layer_cases.hpp"
#include "layers/output_of.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases image_cases([] {
  return std::vector<LayerCase>{
      {[] { return Conv1D(4, 3, {.padding = "causal", .dilation_rate = 2, .groups = 2}); },
       {{5, 2}},
       {5, 4}},
      {[] {
         return Conv2D(3, {3, 2}, {.strides = 2, .activation = "relu"});
       },
       {{7, 6, 2}},
       {3, 3, 3}},
      {[] { return Conv1DTranspose(3, 3, {.strides = 2, .output_padding = 1}); },
       {{4, 2}},
       {10, 3}},
      {[] {
         return Conv2DTranspose(3, 3, {.strides = {2, 1}, .padding = "same"});
       },
       {{2, 3, 2}},
       {4, 3, 3}},
      {[] { return DepthwiseConv1D(2, {.depth_multiplier = 2}); }, {{4, 3}}, {3, 6}},
      {[] { return DepthwiseConv2D(3, {.padding = "same", .use_bias = false}); },
       {{4, 3, 2}},
       {4, 3, 2}},
      {[] { return SeparableConv1D(5, 2, {.depth_multiplier = 2}); }, {{4, 1}}, {3, 5}},
      {[] { return SeparableConv2D(5, 2, {.strides = 2}); }, {{4, 5, 3}}, {2, 2, 5}},
      {[] { return MaxPooling1D(); }, {{5, 2}}, {2, 2}},
      {[] { return MaxPooling2D(3, {.strides = 2, .padding = "same"}); }, {{5, 4, 2}}, {3, 2, 2}},
      {[] { return AveragePooling1D(3, {.strides = 1}); }, {{5, 2}}, {3, 2}},
      {[] {
         return AveragePooling2D({1, 2});
       },
       {{3, 4, 2}},
       {3, 2, 2}},
      {[] { return GlobalMaxPooling1D(); }, {{3, 2}}, {2}},
      {[] { return GlobalMaxPooling2D(); }, {{3, 4, 2}}, {2}},
      {[] { return GlobalAveragePooling1D(); }, {{3, 2}}, {2}},
      {[] { return GlobalAveragePooling2D({.keepdims = true}); }, {{3, 4, 2}}, {1, 1, 2}},
      {[] {
         return ZeroPadding1D({1, 2});
       },
       {{3, 2}},
       {6, 2}},
      {[] {
         return ZeroPadding2D({{1, 0}, {1, 0}});
       },
       {{3, 4, 2}},
       {4, 5, 2}},
      {[] {
         return Cropping1D({1, 0});
       },
       {{3, 2}},
       {2, 2}},
      {[] {
         return Cropping2D({1, 2});
       },
       {{3, 6, 2}},
       {1, 2, 2}},
      {[] { return UpSampling1D(3); }, {{2, 2}}, {6, 2}},
      {[] {
         return UpSampling2D({2, 3}, {.interpolation = "bilinear"});
       },
       {{1, 2, 2}},
       {2, 6, 2}},
  };
});

TEST(DepthwiseConv, PutsTheOutputsOfAChannelSideBySide) {
  const DepthwiseConv1D layer(1, {.depth_multiplier = 2, .use_bias = false});
  (void)layer(Input({1, 2}));
  layer.set_weights({floats({1, 2, 3, 4}, {1, 2, 2})});
  EXPECT_TRUE(
      near(output_of(layer, floats({1, 10}, {1, 1, 2})), floats({1, 2, 30, 40}, {1, 1, 4})));
}

TEST(UpSampling, RepeatsOrInterpolates) {
  const Array x = floats({0, 4}, {1, 1, 2, 1});
  EXPECT_TRUE(near(output_of(UpSampling2D(), x, {None, None, 1}),
                   floats({0, 0, 4, 4, 0, 0, 4, 4}, {1, 2, 4, 1})));
  EXPECT_TRUE(
      near(output_of(UpSampling2D({1, 2}, {.interpolation = "bilinear"}), x, {None, None, 1}),
           floats({0, 1, 3, 4}, {1, 1, 4, 1})));
}

TEST(GlobalAveragePooling1D, LeavesOutMaskedSteps) {
  const Tensor x = Input({None, 1});
  const Model model(x, GlobalAveragePooling1D()(x, {.mask = ops::squeeze(x, -1) > 0}));
  EXPECT_TRUE(near(model.predict(floats({1, NAN, 5}, {1, 3, 1})), floats({3}, {1, 1})));
}

TEST(MaxPooling, GivesTheGradientOfATieToTheFirst) {
  const Tensor x = Input({4, 1});
  const Variable shift(Array::zeros({4, 1}));
  const Model model(x, MaxPooling1D()(x + shift));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 1}), .loss = "mse"});
  model.train_on_batch(floats({1, 1, 2, 2}, {1, 4, 1}), Array::zeros({1, 2, 1}));
  EXPECT_TRUE(near(shift.value(), floats({-1, 0, -2, 0}, {4, 1})));
}

TEST(ImageLayers, TakeImagesOfAnySize) {
  const Sequential model({Input({None, None, 2}), Conv2D(16, 3, {.activation = "relu"}),
                          MaxPooling2D(), Conv2D(16, 3, {.padding = "same"}),
                          Conv2DTranspose(3, 2, {.strides = 2}), Cropping2D(1)});
  for (const int size : {6, 11, 8}) {
    const Array x = noise({2, size, size + 2, 2});
    Array want;
    on_reference_path([&] { want = output_of(model, x); });
    EXPECT_TRUE(near(model.predict(x), want));
  }
  EXPECT_TRUE(refuses([&] { (void)model.predict(noise({1, 2, 9, 2})); }, {"(1, 2, 9, 2)"}));
}

TEST(ImageLayers, AFrozenBlockRunsAsOneOp) {
  const BatchNormalization normalization;
  const Sequential model(
      {Input({6, 6, 2}), Conv2D(4, 3), normalization, Activation("relu"), MaxPooling2D()});
  normalization.set_weights(
      {floats({1, -2, 3, 1}), noise({4}, 1), noise({4}, 2), floats({1, 2, 3, 4})});
  const Array x = noise({3, 6, 6, 2});
  const Array want = model.predict(x);
  Predictor predictor = model.predictor({.max_batch_size = 3});
  std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
  const Profile profile;
  predictor.run(3);
  EXPECT_TRUE(near(Array::borrow(predictor.output<float>(0).data(), want.shape()), want));
  ASSERT_EQ(profile.entries().size(), 1);
  EXPECT_EQ(profile.entries()[0].op, "pooled_convolution");
}

TEST(ImageLayers, NameWhatTheyRefuse) {
  EXPECT_TRUE(refuses([] { (void)Conv2D(4, 3)(Input({8, 8})); }, {"Conv2D", "(None, 8, 8)"}));
  EXPECT_TRUE(refuses([] { (void)Conv2D(4, 5)(Input({4, 8, 1})); }, {"window of 5"}));
  EXPECT_TRUE(refuses([] { (void)Conv2D(4, 3, {.padding = "causal"}); }, {"causal"}));
  EXPECT_TRUE(refuses([] { (void)Conv2D(4, {3, 3, 3}); }, {"kernel_size"}));
  EXPECT_TRUE(refuses([] { (void)Conv1D(4, 3, {.groups = 2})(Input({8, 3})); }, {"3 channels"}));
  EXPECT_TRUE(
      refuses([] { (void)Conv1DTranspose(4, 3, {.output_padding = 1}); }, {"output_padding"}));
  EXPECT_TRUE(refuses([] { (void)MaxPooling2D(0); }, {"pool_size"}));
  EXPECT_TRUE(refuses([] { (void)Cropping1D(2)(Input({4, 1})); }, {"leaves nothing"}));
  EXPECT_TRUE(refuses([] { (void)UpSampling2D(2, {.interpolation = "spline"}); }, {"spline"}));
  detail::Config object = detail::write_builtin(Conv2D(4, 3));
  object["config"]["data_format"] = "channels_first";
  EXPECT_TRUE(refuses([&] { (void)detail::read_builtin(object); }, {"channels_first"}));
}

}  // namespace
}  // namespace switchyard::tests
