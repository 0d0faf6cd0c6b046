#include <set>
#include <switchyard/layers/activations.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/profile.hpp>

#include "framework/planned_case.hpp"

namespace switchyard::tests {
namespace {

std::set<std::string> ops_in_a_step(const Model& model, const Array& x, const Array& y) {
  model.compile({.optimizer = "sgd", .loss = "mse"});
  const Profile profile;
  (void)model.train_on_batch(x, y);
  std::set<std::string> ran;
  for (const Profile::Entry& entry : profile.entries()) ran.insert(entry.op);
  return ran;
}

TEST(FusedNormalization, TakesInRectifiersAndPoolingAndStillUpdatesItsStatistics) {
  for (const Layer& activation : std::vector<Layer>{ReLU(), ReLU({.max_value = 1}), LeakyReLU(0.1),
                                                    layers::Activation("relu6")}) {
    const auto step = [&](std::set<std::string>& ran) {
      const Model model =
          Sequential({Input({5, 4, 3}), BatchNormalization(), activation, MaxPooling2D(2)});
      ran = ops_in_a_step(model, noise({6, 5, 4, 3}), noise({6, 2, 2, 3}, 2));
      return model.get_weights();
    };
    std::set<std::string> ran;
    std::vector<Array> want;
    on_reference_path([&] { want = step(ran); });
    const std::vector<Array> got = step(ran);
    for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i]));
    EXPECT_TRUE(ran.contains("fused_normalization"));
    EXPECT_FALSE(ran.contains("batch_normalization") || ran.contains("pooling"));
  }
}

TEST(FusedNormalization, LeavesOneThatHasAnotherReader) {
  const Tensor x = Input({3});
  const Tensor z = BatchNormalization()(x);
  const auto ran = ops_in_a_step(Model(x, ops::relu(z) * z), noise({6, 3}), noise({6, 3}, 2));
  EXPECT_FALSE(ran.contains("fused_normalization"));
}

void expect_as_on_the_reference_path(const OpCase& c) {
  const auto run = [&] {
    return PlannedCase(c, c.inputs, PlannedCase::Mode::gradients).run(c.inputs);
  };
  PlannedCase::Results want;
  on_reference_path([&] { want = run(); });
  for_each_simd_target([&] {
    const PlannedCase::Results got = run();
    EXPECT_TRUE(near(got.value, want.value));
    for (std::size_t i = 0; i < want.gradients.size(); ++i)
      EXPECT_TRUE(near(got.gradients[i], want.gradients[i], 1e-4)) << "gradient " << i;
  });
}

Tensor leaky_and_pooled(In in) {
  return ops::max_pool(ops::leaky_relu(ops::normalize_batch(in[0], in[1], in[2], 1e-3).y, 0.5), 2);
}

// A gamma of zero makes a tie of every pool, and with a beta of zero puts it on the kink.
TEST(FusedNormalization, GivesATieToTheFirstOfAPool) {
  expect_as_on_the_reference_path(
      {"",
       leaky_and_pooled,
       {labels({3, 4, 4, 4}, 3).astype(float32), floats({0, 0, 2, -2}), floats({0, 1, 0.5, 0.5})}});
}

TEST(FusedNormalization, PassesOnANaNThatWinsNoPool) {
  for (const float odd : {std::nanf(""), -std::numeric_limits<float>::infinity()}) {
    std::vector arrays{noise({2, 3, 3, 2}), floats({1, 1}), floats({0, 0})};
    arrays[0].mutable_values<float>()[3] = odd;
    const OpCase c{"", leaky_and_pooled, arrays};
    const std::vector<double> y =
        values_of(PlannedCase(c, arrays, PlannedCase::Mode::value).run(arrays).value);
    for (std::size_t i = 0; i < y.size(); ++i) EXPECT_EQ(std::isnan(y[i]), i % 2 == 1);
  }
}

TEST(BatchNormalization, FindsASmallVarianceFarFromZeroAndFromTheFirstRow) {
  Array x = noise({20'000, 2});
  for (float& value : x.mutable_values<float>()) value += 10'000;
  x.mutable_values<float>()[0] += 300;
  const OpCase c{"", [](In in) { return ops::normalize_batch(in[0], {}, {}, 0).variance; }, {}};
  const auto variance = [&](const Array& values) {
    return PlannedCase(c, {values}, PlannedCase::Mode::value).run({values}).value;
  };
  const Array want = variance(x.astype(float64)).astype(float32);
  for_each_simd_target([&] { EXPECT_TRUE(near(variance(x), want)); });
}

}  // namespace
}  // namespace switchyard::tests
