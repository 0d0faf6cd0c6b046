// What a training loop of one's own needs.
#include <switchyard/layers/reshaping.hpp>
#include <switchyard/profile.hpp>
#include <switchyard/saving.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

TEST(OwnLoop, GradientsComeWithTheLogsOfTheStep) {
  const Sequential model({Input({3}), Dense(2, {.kernel_regularizer = "l2"})});
  model.compile({.loss = "mse", .metrics = {"mae"}});
  const Array x = noise({4, 3}), y = noise({4, 2}, 2);
  const Logs got = model.gradients(x, y).logs();
  EXPECT_EQ(got.size(), 2);
  EXPECT_EQ(got, model.train_on_batch(x, y));
}

TEST(OwnLoop, GradientsForSomeWeightsSkipTheRestOfTheBackwardPass) {
  const Dense first(5, {.activation = "tanh", .kernel_regularizer = "l2"}), last(2);
  const Sequential model({Input({3}), first, last});
  model.compile({.loss = "mse"});
  const Array x = noise({4, 3}), y = noise({4, 2}, 2);
  const Gradients all = model.gradients(x, y);
  const Profile profile;
  const Gradients some = model.gradients(x, y, {}, {.weights = last.weights()});
  EXPECT_EQ(std::ranges::count(profile.entries(), "dense_gradient", &Profile::Entry::op), 1);
  EXPECT_EQ(some.size(), 2);
  for (const Variable& weight : last.weights()) EXPECT_TRUE(near(some.at(weight), all.at(weight)));
  EXPECT_EQ(some.logs(), all.logs());

  const Gradients others = model.gradients(x, y, {}, {.weights = first.weights()});
  EXPECT_TRUE(near(others.at(first.weights()[0]), all.at(first.weights()[0])));
  EXPECT_FALSE(others.contains(last.weights()[0]));
  const Variable stranger(floats({1}), {.name = "stranger"});
  EXPECT_TRUE(refuses([&] { (void)model.gradients(x, y, {}, {.weights = {{stranger}}}); },
                      {"stranger", "not a weight"}));
}

TEST(OwnLoop, AnAddedLossIsLoggedByNameTrainsItsOwnLayersAndIsSaved) {
  const Tensor x = Input({1});
  const Dense head(2, {.activation = "softmax", .use_bias = false, .name = "head"});
  const Dense side(1, {.use_bias = false, .name = "side"});
  const Model model(x, head(x));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.5}),
                 .loss = "sparse_categorical_crossentropy"});
  head.set_weights({floats({0, 50}, {1, 2})});
  EXPECT_EQ(model.test_on_batch(column({1, 3}), ints({0, 0})).size(), 1);
  model.add_loss(ops::mean(side(x)), "pull");
  side.set_weights({column({4})});

  const TemporaryFolder folder;
  model.save(folder / "added.keras");
  for (const Model& each : {load_model(folder / "added.keras"), model}) {
    EXPECT_EQ(each.output_names(), std::vector<std::string>{"head"});
    // Clipped probabilities would give 16, so the loss still sees the logits.
    const Logs logs = each.train_on_batch(column({1, 3}), ints({0, 0}));
    EXPECT_NEAR(logs.at("pull"), 8, 1e-5);
    EXPECT_NEAR(logs.at("loss"), 100 + 8, 1e-4);
    EXPECT_NEAR(snapshot(each.get_layer("side"))[0], 4 - 0.5 * 2, 1e-5);
  }
}

TEST(OwnLoop, AnAddedLossIsAveragedOverAnEpochAndNeedsNoTargets) {
  const Tensor x = Input({1});
  const Model model(x, x * 1);
  model.add_loss(ops::mean(x), "level");
  model.add_loss(ops::mean(x) * 2, "level");
  model.compile({});
  const Logs logs = model.evaluate(column({1, 2, 6}), {}, {.batch_size = 2, .verbose = 0});
  EXPECT_NEAR(logs.at("level"), 9, 1e-5);
  EXPECT_NEAR(logs.at("loss"), 9, 1e-5);
}

TEST(OwnLoop, ABadAddedLossIsRefusedAndChangesNothing) {
  const Tensor x = Input({1});
  const Model model(x, Dense(1)(x));
  EXPECT_TRUE(
      refuses([&] { model.add_loss(Input({.shape = {1}, .name = "other"}), "a"); }, {"other"}));
  EXPECT_TRUE(refuses([&] { model.add_loss(x, "loss"); }, {"\"loss\""}));
  const Sequential chain({Input({1}), Dense(1)});
  EXPECT_TRUE(refuses([&] { chain.add_loss(chain.outputs()[0], "a"); }, {"Sequential"}));
  model.compile({.loss = "mse", .metrics = {"mae"}});
  EXPECT_EQ(model.test_on_batch(column({1}), column({1})).size(), 2);
  model.add_loss(x, "mae");
  EXPECT_TRUE(refuses([&] { model.test_on_batch(column({1}), column({1})); }, {"\"mae\""}));
}

TEST(OwnLoop, TheBalanceLossOfExpertsHasItsOwnName) {
  const Tensor x = Input({2});
  const std::vector<Layer> experts{Identity(), Identity()};
  const Model model(
      x, MixtureOfExperts(experts, {.top_k = 2, .name = "experts", .normalize_gates = true})(x));
  model.compile({.loss = "mse"});
  const Logs logs = model.train_on_batch(noise({5, 2}), noise({5, 2}));
  EXPECT_GT(logs.at("experts_balance_loss"), 0);
  EXPECT_NEAR(logs.at("experts_balance_loss"), logs.at("loss"), 1e-7);
}

}  // namespace
}  // namespace switchyard::tests
