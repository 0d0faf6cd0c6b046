#include "support/support.hpp"

namespace switchyard::tests {
namespace {

double deviation(const Array& array) {
  double sum = 0;
  for (const double value : values_of(array)) sum += value * value;
  return std::sqrt(sum / static_cast<double>(array.size()));
}

TEST(Initializers, HaveKerassSpread) {
  const Shape shape{3, 100, 200};  // fan_in 300, fan_out 600
  const std::vector<std::pair<const char*, double>> variances{
      {"glorot_uniform", 2 / 900.0}, {"glorot_normal", 2 / 900.0}, {"he_uniform", 2 / 300.0},
      {"HeNormal", 2 / 300.0},       {"lecun_uniform", 1 / 300.0}, {"lecun_normal", 1 / 300.0},
      {"random_normal", 0.0025},     {"uniform", 0.0025 / 3}};
  for (const auto& [name, variance] : variances)
    EXPECT_NEAR(deviation(Initializer(name)(shape)) / std::sqrt(variance), 1, 0.015) << name;
}

TEST(Initializers, FollowTheirSeeds) {
  const Initializer seeded = initializers::HeNormal({.seed = 4});
  EXPECT_EQ(values_of(seeded({5})), values_of(seeded({5})));
  const Initializer free = "he_normal";
  set_random_seed(2);
  const std::vector<double> first = values_of(free({5}));
  EXPECT_NE(values_of(free({5})), first);
  set_random_seed(2);
  EXPECT_EQ(values_of(free({5})), first);
}

TEST(Initializers, OrthogonalIsOrthogonalEitherWayRound) {
  for (const bool is_wide : {false, true}) {
    const Tensor q =
        ops::constant(initializers::Orthogonal({.gain = 2})(is_wide ? Shape{3, 7} : Shape{7, 3}));
    const Array gram =
        Model(Tensors{}, ops::einsum(is_wide ? "ik,jk" : "ki,kj", {q, q})).predict({});
    EXPECT_TRUE(near(gram, initializers::Identity(4)({3, 3})));
  }
}

TEST(Constraints, ProjectAfterAnUpdate) {
  const auto projected = [](const Constraint& constraint) {
    const Tensor x = Input({2});
    const Dense dense(2, {.use_bias = false, .kernel_constraint = constraint});
    const Model model(x, dense(x));
    dense.set_weights({floats({3, 0.3F, -4, 0.4F}, {2, 2})});
    model.compile({.optimizer = optimizers::SGD({.learning_rate = 0}), .loss = "mse"});
    model.train_on_batch(noise({1, 2}), noise({1, 2}));
    return dense.get_weights()[0].reshape({4});
  };
  EXPECT_TRUE(near(projected("non_neg"), floats({3, 0.3F, 0, 0.4F})));
  EXPECT_TRUE(near(projected("unit_norm"), floats({0.6F, 0.6F, -0.8F, 0.8F})));
  EXPECT_TRUE(
      near(projected(constraints::MaxNorm({.max_value = 1})), floats({0.6F, 0.3F, -0.8F, 0.4F})));
  EXPECT_TRUE(
      near(projected(constraints::MinMaxNorm({.min_value = 1, .max_value = 3, .rate = 0.5})),
           floats({2.4F, 0.45F, -3.2F, 0.6F})));
}

TEST(Layer, SetWeightsChangesAllOrNothing) {
  const Dense dense(2);
  (void)dense(Input({1}));
  const std::vector<double> before = snapshot(dense);
  EXPECT_TRUE(refuses(
      [&] {
        dense.set_weights({floats({1, 2}, {1, 2}), floats({1})});
      },
      {"bias", "(2,)", "(1,)"}));
  EXPECT_EQ(snapshot(dense), before);
}

TEST(Activations, MatchTheirDefinitions) {
  const std::vector<std::pair<const char*, std::vector<float>>> expected{
      {"hard_shrink", {-2, 0, 0.75, 1}},
      {"soft_shrink", {-1.5, 0, 0.25, 0.5}},
      {"hard_tanh", {-1, 0.25, 0.75, 1}},
      {"sparse_plus", {0, 0.390625, 0.765625, 1}},
      {"sparse_sigmoid", {0, 0.625, 0.875, 1}},
      {"sparsemax", {0, 0, 0.375, 0.625}},
      {"glu", {-1.3583574F, 0.18276464F}},
      {"squareplus", {0.41421356F, 1.1327822F, 1.4430005F, 1.618034F}},
      {"mish", {-0.25250148F, 0.16957241F, 0.61001831F, 0.86509839F}}};
  const Tensor x = Input({4});
  for (const auto& [name, values] : expected) {
    EXPECT_TRUE(near(Model(x, Activation(name)(x)).predict(floats({-2, 0.25, 0.75, 1}, {1, 4})),
                     floats(values, {1, values.size()})))
        << name;
  }
}

}  // namespace
}  // namespace switchyard::tests
