// A model plans again when what its plans depend on changes, and only then.
#include <switchyard/callbacks.hpp>

#include "model/model_impl.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

class Replanning : public testing::Test {
 protected:
  // Whether `model` makes a new plan, {to train, to predict}, after `change`.
  std::pair<bool, bool> plans_after(const Model& model, const std::function<void()>& change) {
    int traces = 0;
    model.compile({.loss = [&](const Tensor& y_true, const Tensor& y_pred) {
      ++traces;
      return ops::square(y_pred - y_true);
    }});
    const auto use = [&] {
      model.train_on_batch(x_, x_);
      (void)model.predict(x_);
      return detail::impl_of(model).prediction.plans;
    };
    const auto before = use();
    change();
    const auto after = use();
    return {traces > 1, after != before};
  }

  const Array x_ = noise({4, 2});
};

constexpr std::pair neither{false, false}, training_alone{true, false}, both{true, true};

Sequential network() { return Sequential({Input({2}), Dense(2), BatchNormalization(), Dense(2)}); }

TEST_F(Replanning, IgnoresOtherModels) {
  const Sequential other = network();
  (void)other.predict(x_);
  EXPECT_EQ(plans_after(network(), [&] { other.set_trainable(false); }), neither);
  EXPECT_EQ(plans_after(network(), [&] { other.weights()[0].set_trainable(true); }), neither);
  EXPECT_EQ(plans_after(network(), [&] { other.add(Dense(1)); }), neither);
}

TEST_F(Replanning, FollowsTheModelsOwnLayers) {
  const Sequential model = network();
  const std::vector<Layer> layers = model.layers();
  EXPECT_EQ(plans_after(model,
                        [&] {
                          model.set_trainable(false);
                          model.set_trainable(true);
                        }),
            neither);
  EXPECT_EQ(plans_after(model, [&] { layers[0].set_trainable(false); }), training_alone);
  EXPECT_EQ(plans_after(model, [&] { model.weights()[0].set_trainable(true); }), training_alone);
  EXPECT_EQ(plans_after(model, [&] { layers[1].set_trainable(false); }), both);
  EXPECT_EQ(plans_after(model, [&] { model.add(Dense(2)); }), both);
}

TEST_F(Replanning, SeesAFrozenLayerWithoutTrainableWeightsDeepInside) {
  const BatchNormalization norm({.center = false, .scale = false});
  const Tensor x = Input({2});
  const Sequential inner({norm});
  const Model model(x, ops::cond(
                           ops::sum(x * x) > 0, [&] { return inner(x); }, [&] { return x; }));
  EXPECT_EQ(plans_after(model, [&] { norm.set_trainable(false); }), both);
  const std::vector<double> statistics = snapshot(norm);
  model.update_statistics(x_);
  EXPECT_EQ(snapshot(norm), statistics);
}

TEST_F(Replanning, SeesTheLayersThatALossCalls) {
  const BatchNormalization norm;
  const Sequential judge({norm});
  const Model model = network();
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0}),
                 .loss = [&](const Tensor&, const Tensor& y) { return ops::square(judge(y)); }});
  model.train_on_batch(x_, x_);
  norm.set_trainable(false);
  const std::vector<double> statistics = snapshot(norm);
  EXPECT_GT(model.train_on_batch(x_, x_).at("loss"), 0);
  EXPECT_EQ(snapshot(norm), statistics);
  judge.add(Dense(1, {.kernel_initializer = "zeros"}));
  EXPECT_EQ(model.train_on_batch(x_, x_).at("loss"), 0);
}

// Compiling again must keep the order of the rows, and the rows that are held out.
TEST_F(Replanning, WithinAShuffledEpochLosesNoBatch) {
  class Meddler : public Callback {
    void on_train_batch_begin(const Model& model, std::int64_t batch) override {
      if (batch % 2 == 1) model.compile({.optimizer = model.optimizer(), .loss = "mse"});
      model.evaluate(noise({3, 2}), noise({3, 2}), {.verbose = 0});
      (void)model.gradients(noise({5, 2}), noise({5, 2}));
    }
  };
  const auto trained = [](const std::vector<std::shared_ptr<Callback>>& callbacks) {
    set_random_seed(3);
    const Model model = network();
    model.compile({.optimizer = "adam", .loss = "mse"});
    const History history = model.fit(noise({20, 2}, 1, float64), noise({20, 2}, 2),
                                      {.batch_size = 4,
                                       .epochs = 2,
                                       .verbose = 0,
                                       .callbacks = callbacks,
                                       .validation_split = 0.2});
    return std::pair(snapshot(model), history.at("val_loss"));
  };
  EXPECT_EQ(trained({std::make_shared<Meddler>()}), trained({}));
}

}  // namespace
}  // namespace switchyard::tests
