// The layers on volumes, and those that prepare images. Keras's values are in
// keras_layers_test.cpp.
#include <set>
#include <switchyard/layers.hpp>

#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases volumes([] {
  const std::vector<Shape> in{{4, 3, 4, 2}};
  return std::vector<LayerCase>{
      {[] {
         return Conv3D(4, 2, {.strides = {2, 1, 1}, .groups = 2});
       },
       in,
       {2, 2, 3, 4}},
      {[] {
         return Conv3DTranspose(1, 2, {.strides = {2, 1, 1}});
       },
       in,
       {8, 4, 5, 1}},
      {[] { return MaxPooling3D(); }, in, {2, 1, 2, 2}},
      {[] { return AveragePooling3D(2, {.padding = "same"}); }, in, {2, 2, 2, 2}},
      {[] { return GlobalMaxPooling3D(); }, in, {2}},
      {[] { return GlobalAveragePooling3D(); }, in, {2}},
      {[] {
         return ZeroPadding3D({{1, 0}, 0, 1});
       },
       in,
       {5, 3, 6, 2}},
      {[] { return Cropping3D(); }, in, {2, 1, 2, 2}},
      {[] {
         return UpSampling3D({1, 2, 1});
       },
       in,
       {4, 6, 4, 2}},
      {[] { return SpatialDropout3D(0.5); }, in, {4, 3, 4, 2}},
      {[] { return AdaptiveMaxPooling3D(2); }, in, {2, 2, 2, 2}},
      {[] {
         return AdaptiveAveragePooling3D({3, 1, 5});
       },
       in,
       {3, 1, 5, 2}},
      {[] { return ConvLSTM2D(2, 2, {.dropout = 0.25, .recurrent_dropout = 0.25}); },
       in,
       {2, 3, 2}},
  };
});

const AddLayerCases frames([] {
  const std::vector<Shape> in{{4, 5, 2}};
  return std::vector<LayerCase>{
      {[] { return AdaptiveMaxPooling1D(2); }, {{5, 2}}, {2, 2}},
      {[] { return AdaptiveAveragePooling1D(3); }, {{5, 2}}, {3, 2}},
      {[] { return AdaptiveMaxPooling2D(3); }, in, {3, 3, 2}},
      {[] { return AdaptiveAveragePooling2D(1); }, in, {1, 1, 2}},
      {[] { return ConvLSTM1D(3, 2, {.return_sequences = true}); }, in, {4, 4, 3}},
      {[] { return Resizing(3, 7, {.interpolation = "lanczos3"}); }, in, {3, 7, 2}},
      {[] { return CenterCrop(2, 3); }, in, {2, 3, 2}},
      {[] { return RandomCrop(2, 3, {.resizes_in_prediction = true}); }, in, {2, 3, 2}},
      {[] { return RandomFlip(); }, in, in[0]},
      {[] { return RandomRotation(0.2); }, in, in[0]},
      {[] { return RandomZoom(0.2, Factor(0, 0.5), {.fill_mode = "wrap"}); }, in, in[0]},
      {[] { return RandomTranslation(0.2, 0.4, {.fill_mode = "constant"}); }, in, in[0]},
      {[] {
         return RandomBrightness(0.1, {.value_range = {-2, 2}});
       },
       in, in[0]},
      {[] {
         return RandomContrast(0.5, {.value_range = {-2, 2}});
       },
       in, in[0]},
  };
});

// The different images that training makes of 1, 2, 3, 4, over many rows and calls.
std::set<std::vector<double>> outcomes(const Layer& layer) {
  const Tensor x = Input({1});
  const Tensor images = ops::reshape(x * ops::constant(floats({1, 2, 3, 4})), {-1, 2, 2, 1});
  const Model model(x, layer(images, {.training = true}));
  std::set<std::vector<double>> seen;
  const Array y = model.predict(floats(std::vector<float>(128, 1), {128, 1}), {.batch_size = 2})[0];
  for (int row = 0; row < 128; ++row) seen.insert(values_of(y.rows(row, row + 1)));
  return seen;
}

TEST(RandomImages, FlipsAndCropsReachEveryOutcome) {
  using Images = std::set<std::vector<double>>;
  EXPECT_EQ(outcomes(RandomFlip("horizontal")), (Images{{1, 2, 3, 4}, {2, 1, 4, 3}}));
  EXPECT_EQ(outcomes(RandomFlip()),
            (Images{{1, 2, 3, 4}, {2, 1, 4, 3}, {3, 4, 1, 2}, {4, 3, 2, 1}}));
  EXPECT_EQ(outcomes(RandomCrop(1, 1)), (Images{{1}, {2}, {3}, {4}}));
  EXPECT_EQ(outcomes(RandomTranslation(0, {0.5, 0.5}, {.fill_mode = "wrap"})),
            (Images{{2, 1, 4, 3}}));
}

TEST(RandomImages, ContrastVariesAroundTheMean) {
  std::set<double> gains;
  for (const std::vector<double>& y : outcomes(RandomContrast({0.5, 0.6}))) {
    EXPECT_NEAR(y[0] + y[3], 5, 1e-5);
    gains.insert(y[2] - y[1]);
  }
  EXPECT_NEAR(*gains.begin(), 0.55, 0.05);
  EXPECT_NEAR(*gains.rbegin(), 1.55, 0.05);
}

TEST(RandomImages, BadSettingsAreRefused) {
  EXPECT_TRUE(refuses([] { RandomFlip("sideways"); }, {"sideways", "horizontal"}));
  EXPECT_TRUE(refuses([] { RandomZoom(2); }, {"[-1, 1]"}));
  EXPECT_TRUE(refuses([] { RandomRotation(0.1, {.fill_mode = "mirror"}); }, {"fill_mode"}));
  EXPECT_TRUE(refuses([] { Resizing(0, 2); }, {"cannot be 0"}));
  EXPECT_TRUE(refuses([] { Resizing(2, 2, {.interpolation = "cubic"}); }, {"bicubic"}));
}

}  // namespace
}  // namespace switchyard::tests
