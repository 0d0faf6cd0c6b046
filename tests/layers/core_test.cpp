#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases core_cases([] {
  return std::vector<LayerCase>{
      {[] { return Dense(3, "relu"); }, {{4}}, {3}},
      {[] {
         return Dense(3, {.use_bias = false,
                          .kernel_initializer = "he_normal",
                          .kernel_regularizer = "l2",
                          .activity_regularizer = "l1",
                          .kernel_constraint = "unit_norm"});
       },
       {{2, 4}},
       {2, 3}},
      {[] { return Activation("gelu"); }, {{4}}, {4}},
      {[] { return Flatten(); }, {{2, 3}}, {6}},
      {[] { return Dropout(0.4); }, {{6}}, {6}},
      {[] {
         return Dropout(0.4, {.noise_shape = Shape{None, 1, 3}, .seed = 2});
       },
       {{2, 3}},
       {2, 3}},
      {[] { return BatchNormalization(); }, {{4}}, {4}},
      {[] { return BatchNormalization({.axis = 1, .center = false}); }, {{3, 2}}, {3, 2}},
      {[] {
         return MixtureOfExperts({Dense(2), Dense(2), Dense(2)}, {.top_k = 2});
       },
       {{4}},
       {2}},
      {[] {
         return MixtureOfExperts({Dense(2), Dense(2)});
       },
       {{3, 4}},
       {3, 2}},
  };
});

TEST(Dense, MultipliesAndAddsItsBias) {
  const Tensor x = Input({2});
  const Dense dense(2, "relu");
  const Model model(x, dense(x));
  dense.set_weights({floats({1, 2, 3, -4}, {2, 2}), floats({0.5, 1})});
  EXPECT_TRUE(near(model.predict(floats({1, 1, 2, 0}, {2, 2})), floats({4.5, 0, 2.5, 5}, {2, 2})));
}

TEST(Dense, NamesWhatDoesNotFit) {
  const Dense dense(2, {.name = "head"});
  (void)dense(Input({3}));
  EXPECT_TRUE(refuses([&] { (void)dense(Input({4})); }, {"head", "3", "(None, 4)"}));
  EXPECT_TRUE(refuses([] { (void)Dense(2)(Input({None})); }, {"Dense", "fixed size"}));
  EXPECT_TRUE(refuses([] { (void)Dense(0); }, {"units"}));
  EXPECT_TRUE(
      refuses([&] { (void)dense(Input({3}), {.use_causal_mask = true}); }, {"use_causal_mask"}));
}

}  // namespace
}  // namespace switchyard::tests
