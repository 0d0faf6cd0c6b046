// The layers that are composed of ordinary ops.
#include <switchyard/layers/activations.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/merging.hpp>
#include <switchyard/layers/normalization.hpp>
#include <switchyard/layers/preprocessing.hpp>
#include <switchyard/layers/regularization.hpp>
#include <switchyard/layers/reshaping.hpp>

#include "catalog/catalog.hpp"
#include "layers/layer_cases.hpp"
#include "layers/output_of.hpp"

namespace switchyard::tests {
namespace {

using detail::mask_of;
using detail::with_mask;

const AddLayerCases row_cases([] {
  return std::vector<LayerCase>{
      {[] { return ReLU({.max_value = 1, .negative_slope = 0.1, .threshold = 0.2}); }, {{4}}, {4}},
      {[] { return LeakyReLU(0.1); }, {{4}}, {4}},
      {[] { return PReLU({.shared_axes = {1}}); }, {{3, 4}}, {3, 4}},
      {[] { return ELU(0.5); }, {{4}}, {4}},
      {[] {
         return Softmax({.axis = {1, 2}});
       },
       {{2, 3}},
       {2, 3}},
      {[] { return Add(); }, {{2, 3}, {3}, {2, 1}}, {2, 3}},
      {[] { return Subtract(); }, {{3}, {3}}, {3}},
      {[] { return Average(); }, {{3}, {3}}, {3}},
      {[] { return Multiply(); }, {{3}, {3}}, {3}},
      {[] { return Maximum(); }, {{3}, {3}}, {3}},
      {[] { return Minimum(); }, {{3}, {3}}, {3}},
      {[] { return Concatenate({.axis = 1}); }, {{2, 3}, {1, 3}}, {3, 3}},
      {[] { return Dot(-1, {.normalize = true}); }, {{3}, {3}}, {1}},
      {[] {
         return Dot({1, 2});
       },
       {{3, 2}, {4, 3, 5}},
       {2, 4, 5}},
      {[] { return Identity(); }, {{3}}, {3}},
      {[] {
         return Reshape({2, -1});
       },
       {{3, 4}},
       {2, 6}},
      {[] {
         return Permute({2, 1});
       },
       {{3, 4}},
       {4, 3}},
      {[] { return RepeatVector(2); }, {{3}}, {2, 3}},
      {[] { return Embedding(7, 3, {.mask_zero = true}); }, {{4}}, {4, 3}, 7},
      {[] { return LayerNormalization(); }, {{2, 4}}, {2, 4}},
      {[] {
         return LayerNormalization({.axis = {1, 3}});
       },
       {{2, 3, 4}},
       {2, 3, 4}},
      {[] { return GroupNormalization({.groups = 2}); }, {{3, 4}}, {3, 4}},
      {[] { return UnitNormalization(); }, {{4}}, {4}},
      {[] { return Normalization(); }, {{4}}, {4}},
      {[] {
         return Normalization({.mean = floats({1, 2}), .variance = 4.0});
       },
       {{2}},
       {2}},
      {[] {
         return Rescaling(floats({1, 2}), {.offset = -1});
       },
       {{3, 2}},
       {3, 2}},
      {[] { return GaussianNoise(0.3); }, {{4}}, {4}},
      {[] { return GaussianDropout(0.3, {.seed = 1}); }, {{4}}, {4}},
      {[] { return SpatialDropout1D(0.3); }, {{2, 4}}, {2, 4}},
      {[] { return SpatialDropout2D(0.3); }, {{2, 2, 4}}, {2, 2, 4}},
      {[] { return ActivityRegularization({.l1 = 0.1}); }, {{4}}, {4}},
  };
});

// Merges two sequences whose masks leave out their negative steps.
Array merged(const Layer& layer, bool gives_mask = false) {
  const Tensors inputs{Input({4, 1}), Input({4, 1})};
  Tensors masked;
  for (const Tensor& x : inputs) masked.push_back(with_mask(x, ops::squeeze(x, -1) > 0));
  const Tensor y = layer(masked);
  const Model model(inputs, gives_mask ? ops::cast(mask_of(y), float32) : ops::squeeze(y, -1));
  return model.predict({floats({2, -1, 5, -3}, {1, 4, 1}), floats({3, 4, -2, -6}, {1, 4, 1})})[0];
}

TEST(ActivationLayers, FollowTheirFormulas) {
  const Array x = floats({-2, 0.25, 1, 3}, {1, 4});
  EXPECT_TRUE(near(output_of(ReLU({.max_value = 2, .negative_slope = 0.1, .threshold = 0.5}), x),
                   floats({-0.25, -0.025, 1, 2}, {1, 4})));
  EXPECT_TRUE(near(output_of(LeakyReLU(), x), floats({-0.6, 0.25, 1, 3}, {1, 4})));
  EXPECT_TRUE(near(output_of(PReLU({.alpha_initializer = "ones"}), x), x));
  EXPECT_TRUE(near(output_of(ELU(2), x), floats({2 * std::expm1(-2.F), 0.25, 1, 3}, {1, 4})));
  EXPECT_TRUE(refuses([] { (void)ReLU({.threshold = -1}); }, {"ReLU", "threshold"}));
}

TEST(Softmax, GivesMaskedEntriesNothing) {
  const Tensor x = Input({3});
  const Model model(x, Softmax()(x, {.mask = x < 5}));
  EXPECT_TRUE(near(model.predict(floats({1, 9, 1, 7, 8, 9}, {2, 3})),
                   floats({0.5, 0, 0.5, 0, 0, 0}, {2, 3})));
}

TEST(MergeLayers, FollowKerasMaskRules) {
  EXPECT_TRUE(near(merged(Add()), floats({5, 3, 3, -9}, {1, 4})));
  EXPECT_TRUE(near(merged(Multiply()), floats({6, 4, 5, 0}, {1, 4})));
  EXPECT_TRUE(near(merged(Minimum()), floats({2, 4, 5, -3}, {1, 4})));
  EXPECT_TRUE(near(merged(Add(), true), floats({1, 1, 1, 0}, {1, 4})));
  EXPECT_TRUE(
      near(merged(Concatenate({.axis = 1}), true), floats({1, 0, 1, 0, 1, 1, 0, 0}, {1, 8})));
  const Tensor words = Embedding(5, 2, {.mask_zero = true})(Input({3}));
  EXPECT_FALSE(mask_of(Add()(words, Input({3, 2}))).defined());
  EXPECT_TRUE(mask_of(Concatenate()(words, Input({3, 2}))).defined());
}

TEST(Dot, ContractsEachRow) {
  const Tensors inputs{Input({2, 2}), Input({2})};
  const Model model(inputs, Dot(1)(inputs));
  EXPECT_TRUE(near(model.predict({floats({1, 2, 3, 4}, {1, 2, 2}), floats({1, 10}, {1, 2})})[0],
                   floats({31, 42}, {1, 2})));
  EXPECT_TRUE(refuses([&] { (void)Dot(0)(inputs); }, {"batch axis"}));
  EXPECT_TRUE(refuses([&] { (void)Dot(1)(inputs[0], Input({3})); }, {"(None, 3)"}));
}

TEST(Reshape, WorksOutAFreeSizeAtRunTime) {
  const Array x = noise({2, 3, 4});
  EXPECT_TRUE(near(output_of(Reshape({-1, 2}), x, {None, 4}), x.reshape({2, 6, 2})));
  EXPECT_TRUE(refuses([] { (void)Reshape({5})(Input({10})); }, {"(None, 10)", "5"}));
  EXPECT_TRUE(refuses([] { (void)Permute({0, 1}); }, {"dims"}));
}

TEST(Embedding, CutsRealIdsAndRefusesOthers) {
  const Tensor ids = Input({2});
  const Embedding embedding(3, 1);
  const Model model(ids, embedding(ids));
  embedding.set_weights({floats({10, 11, 12}, {3, 1})});
  EXPECT_TRUE(near(model.predict(floats({2.7, 0}, {1, 2})), floats({12, 10}, {1, 2, 1})));
  EXPECT_TRUE(refuses([&] { (void)model.predict(floats({3, 0}, {1, 2})); }, {"3"}));
}

TEST(RowNormalization, UsesTheStatisticsOfItsAxes) {
  const Array x = floats({1, 10, 3, 30}, {1, 2, 2});
  EXPECT_TRUE(near(output_of(LayerNormalization({.epsilon = 0}), x, {None, 2}),
                   floats({-1, 1, -1, 1}, {1, 2, 2})));
  EXPECT_TRUE(near(output_of(GroupNormalization({.groups = -1, .epsilon = 0}), x, {None, 2}),
                   floats({-1, -1, 1, 1}, {1, 2, 2})));
  EXPECT_TRUE(near(output_of(UnitNormalization(), floats({3, 4, 0, 0}, {2, 2})),
                   floats({0.6, 0.8, 0, 0}, {2, 2})));
  EXPECT_TRUE(refuses([] { (void)GroupNormalization()(Input({48})); }, {"48", "32"}));
}

TEST(Normalization, AdaptsToData) {
  const Array data = floats({1, 10, 3, 30}, {2, 2});
  const Normalization by_column;
  by_column.adapt(data);
  EXPECT_TRUE(near(output_of(by_column, data), floats({-1, -1, 1, 1}, {2, 2})));
  const Normalization overall({.axis = {}, .invert = true});
  overall.adapt(ints({1, 5, 5, 1}, {2, 2}));
  EXPECT_TRUE(near(output_of(overall, data), floats({5, 23, 9, 63}, {2, 2})));
  EXPECT_TRUE(refuses([&] { by_column.adapt(noise({2, 3})); }, {"Normalization", "(2, 3)"}));
}

std::vector<double> perturbed_ones(const Layer& layer, const Shape& shape) {
  const Tensor x = Input({.batch_shape = shape});
  return values_of(Model(x, layer(x + 1, {.training = true})).predict(Array::zeros(shape)));
}

TEST(NoiseLayers, HaveTheStatedVariance) {
  const auto variance = [](const Layer& layer) {
    double sum = 0;
    for (const double y : perturbed_ones(layer, {1, 20000})) sum += (y - 1) * (y - 1);
    return sum / 20000;
  };
  EXPECT_NEAR(variance(GaussianNoise(0.5, {.seed = 1})), 0.25, 0.01);
  EXPECT_NEAR(variance(GaussianDropout(0.2, {.seed = 1})), 0.25, 0.01);
  EXPECT_TRUE(near(output_of(GaussianNoise(0.5), noise({2, 3})), noise({2, 3}), 0));
}

TEST(SpatialDropout, DropsWholeChannels) {
  const std::vector<double> y = perturbed_ones(SpatialDropout1D(0.5, {.seed = 1}), {1, 2, 40});
  EXPECT_TRUE(std::equal(y.begin(), y.begin() + 40, y.begin() + 40));
  EXPECT_EQ(std::set(y.begin(), y.end()), (std::set<double>{0, 2}));
}

TEST(RegularizationLayers, WriteOnlyKeysThatKerasTakes) {
  const auto config = [](const Layer& layer) { return detail::write_builtin(layer).at("config"); };
  EXPECT_TRUE(config(SpatialDropout2D(0.5)).get("trainable").is_null());
  EXPECT_TRUE(config(ActivityRegularization({.l2 = 1})).get("activity_regularizer").is_null());
}

}  // namespace
}  // namespace switchyard::tests
