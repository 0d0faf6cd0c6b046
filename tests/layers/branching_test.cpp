#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// Two weights at 1 with the loss w^2, trained on the indices 0, 1, 1.
std::vector<double> after_three_steps(const Optimizer& optimizer) {
  const Variable a(1.0F);
  const Variable b(1.0F);
  const Tensor index = batch_index();
  const Model model(index, SwitchCase({[&] { return a; }, [&] { return b; }})(index));
  model.compile({.optimizer = optimizer, .loss = "mse"});
  for (const int chosen : {0, 1, 1}) model.train_on_batch(chosen, 0.0F);
  return {a.value().item<double>(), b.value().item<double>()};
}

TEST(UnselectedBranches, KeepTheirOwnSlotsAndStepCounts) {
  EXPECT_TRUE(near(
      Array::from(after_three_steps(optimizers::SGD({.learning_rate = 0.1, .momentum = 0.9})), {2}),
      floats({0.8F, 0.46F}), 1e-6));
  EXPECT_TRUE(near(Array::from(after_three_steps(optimizers::Adam({.learning_rate = 0.1})), {2}),
                   floats({0.9F, 0.800412F}), 1e-6));
}

TEST(UnselectedBranches, AndWhatFeedsOnlyThemStayBitForBit) {
  const auto check = [](bool per_row) {
    const Tensor x = Input({3});
    const Tensor index = per_row ? row_index() : batch_index();
    const DenseOptions penalized{.kernel_regularizer = regularizers::L2(5),
                                 .activity_regularizer = regularizers::L2(5)};
    const Sequential feeder({Dense(3, penalized), BatchNormalization()});
    const Sequential inside({BatchNormalization(), Dense(3, penalized)});
    const Tensor fed = feeder(x);
    const Model model({x, index},
                      SwitchCase({[&] { return x; }, [&] { return inside(fed); }})(index));
    model.compile({.optimizer = "adamw", .loss = "mse"});
    const Array rows = noise({4, 3});
    const auto route = [&](int chosen) { return ints(std::vector(per_row ? 4 : 1, chosen)); };
    EXPECT_GT(model.train_on_batch({rows, route(1)}, rows).at("loss"), 1);
    const std::vector<double> before = snapshot(model);
    EXPECT_EQ(model.train_on_batch({rows, route(0)}, rows).at("loss"), 0);
    EXPECT_EQ(model.test_on_batch({rows, route(0)}, rows).at("loss"), 0);
    EXPECT_EQ(snapshot(model), before);
  };
  for (const bool per_row : {false, true}) {
    check(per_row);
    on_reference_path([&] { check(per_row); });
  }
}

TEST(BatchNormalization, UsesItsOwnBranchsRowsAndSurvivesOneOrNone) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const auto normalizer = [] { return BatchNormalization({.momentum = 0.5, .epsilon = 0}); };
  const std::vector<Layer> branches{normalizer(), normalizer(), normalizer()};
  const Model model({x, index}, SwitchCase(branches)(index, x));
  const Feed feed{column({2, 7, 6}), ints({0, 1, 0})};
  EXPECT_TRUE(near(model.predict(feed, {.training = true}), column({-1, 7, 1})));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0}), .loss = "mse"});
  (void)model.gradients(feed, column({0, 0, 0}));
  EXPECT_EQ(snapshot(branches[0]), (std::vector<double>{1, 0, 0, 1}));
  model.train_on_batch(feed, column({0, 0, 0}));
  EXPECT_EQ(snapshot(branches[0]), (std::vector<double>{1, 0, 2, 2.5}));
  EXPECT_EQ(snapshot(branches[1]), (std::vector<double>{1, 0, 0, 1}));
  EXPECT_EQ(snapshot(branches[2]), (std::vector<double>{1, 0, 0, 1}));

  branches[0].set_trainable(false);
  model.train_on_batch(feed, column({0, 0, 0}));
  EXPECT_EQ(snapshot(branches[0]), (std::vector<double>{1, 0, 2, 2.5}));
}

TEST(Dropout, DrawsOnlyInTrainingAndAnewForEachCall) {
  const Tensor x = Input({4000});
  const Dropout dropout(0.25);
  const Model model(x, {dropout(x), dropout(x)});
  const Array ones = initializers::Ones()({1, 4000});
  EXPECT_TRUE(near(model.predict(ones)[0], ones, 0));
  const Outputs out = model.predict(ones, {.training = true});
  const std::vector<double> values = values_of(out[0]);
  const auto dropped = std::ranges::count(values, 0);
  EXPECT_NEAR(static_cast<double>(dropped), 1000, 110);  // Four deviations.
  EXPECT_EQ(std::ranges::count(values, 4 / 3.F), 4000 - dropped);
  EXPECT_NE(values, values_of(out[1]));
  EXPECT_NE(values, values_of(model.predict(ones, {.training = true})[0]));
}

TEST(Lambda, RunsItsFunctionOnceAndThenReleasesIt) {
  auto calls = std::make_shared<int>(0);
  const Lambda twice([calls](const Tensor& t) { return t * (++*calls + 1); });
  const Tensor a = Input({1});
  const Tensor b = Input({2, 2});
  const Outputs out =
      Model({a, b}, {twice(a), twice(b)}).predict({column({3}), floats({1, 2, 3, 4}, {1, 2, 2})});
  EXPECT_TRUE(near(out[1], floats({2, 4, 6, 8}, {1, 2, 2})));
  EXPECT_EQ(*calls, 1);
  EXPECT_EQ(calls.use_count(), 1);
}

TEST(Lambda, RefusesShapesThatContradictWhatWasFolded) {
  const Lambda by_static([](const Tensor& t) { return t / std::int64_t{t.shape()[1]}; },
                         {.name = "mean"});
  const Lambda by_choice(
      [](const Tensor& t) {
        return ops::cond(
            ops::shape(t)[1] > 2, [&] { return t; }, [&] { return -t; });
      },
      {.name = "pick"});
  for (const Layer& layer : std::vector<Layer>{by_static, by_choice}) {
    (void)layer(Input({3}));
    (void)layer(Input({3}));
    EXPECT_TRUE(
        refuses([&] { (void)layer(Input({2})); }, {layer.name(), "(None, 3)", "(None, 2)"}));
  }
}

TEST(Lambda, TracksLayersAndCapturesThroughNesting) {
  const Tensor x = Input({1});
  const Tensor shifted = x + 1;
  const Dense dense(1, {.kernel_initializer = "ones"});
  const Lambda lambda([&](const Tensor& t) { return dense(t) * shifted; });
  const Model inner(x, lambda(x));
  EXPECT_EQ(lambda.weights().size(), 2U);
  const Tensor z = Input({1});
  EXPECT_TRUE(near(Model(z, inner(z * 2)).predict(column({2})), column({20})));
}

TEST(MixtureOfExperts, ScalesTheChosenExpertsByTheirGates) {
  const Tensor x = Input({1});
  const auto times = [](double factor) {
    return Lambda([=](const Tensor& t) { return t * factor; });
  };
  // The gates are 1/6, 2/6 and 3/6 for x = 1, and reversed in rank for x = -1: 6/11, 3/11, 2/11.
  const Lambda gate([](const Tensor& t) { return t * ops::log(ops::constant(floats({1, 2, 3}))); });
  const auto run = [&](MixtureOfExpertsOptions options, bool training) -> Array {
    options.gate = gate;
    return Model(x, MixtureOfExperts({times(6), times(60), times(600)}, options)(x))
        .predict(column({1, -1}), {.training = training});
  };
  EXPECT_TRUE(near(run({}, true), column({300, -36 / 11.F})));
  EXPECT_TRUE(near(run({.top_k = 2}, false), column({320, -216 / 11.F})));
  EXPECT_TRUE(near(run({.train_all_experts = true}, true), column({321, -1416 / 11.F})));
  EXPECT_TRUE(near(run({.train_all_experts = true}, false), column({300, -36 / 11.F})));

  const Model balanced(x, MixtureOfExperts({times(0), times(0), times(0)},
                                           {.balance_loss_weight = 2, .gate = gate})(x));
  balanced.compile({.loss = "mse"});
  EXPECT_NEAR(balanced.train_on_batch(column({1, 1}), column({0, 0})).at("loss"), 2 * 3 * 0.5,
              1e-6);
}

TEST(MixtureOfExperts, ItsGateLearnsWhereArgmaxAloneIsWarnedOf) {
  const Tensor x = Input({2});
  const Dense gate(2, {.name = "gate"});
  const auto fit = [&](const Tensor& y) {
    const Model model(x, y);
    model.compile({.loss = "mse"});
    return logged([&] {
      model.fit(noise({64, 2}), noise({64, 1}, 2), {.epochs = 2, .verbose = 0});
    });
  };
  const Tensor hard =
      SwitchCase({Dense(1), Dense(1), Dense(1)}, {.name = "hard"})(ops::argmax(gate(x), 1), x);
  const std::vector<double> before = snapshot(gate);
  const std::string warnings = fit(hard);
  EXPECT_NE(warnings.find("gate/kernel, gate/bias"), std::string::npos);
  EXPECT_NE(warnings.find("branch 2 of \"hard\""), std::string::npos);
  EXPECT_EQ(std::ranges::count(warnings, '\n'), 2);
  EXPECT_EQ(snapshot(gate), before);
  EXPECT_EQ(
      fit(MixtureOfExperts({Dense(1), Dense(1)}, {.balance_loss_weight = 0, .gate = gate})(x)), "");
  EXPECT_NE(snapshot(gate), before);
}

class Penalized : public LayerImpl {
 public:
  void build(const std::vector<Shape>& /*shapes*/) override {
    gain_ = add_weight({.initializer = "ones"});
  }
  Tensors call(const Tensors& inputs) override {
    add_loss(ops::mean(inputs[0] * gain_));
    return inputs;
  }

 private:
  Variable gain_;
};

TEST(AddLoss, CountsByItsBranchsShareOfTheRows) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const Layer penalized = make_layer<Penalized>();
  const Model model({x, index}, SwitchCase({penalized, [&] { return x; }})(index, x));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.1})});
  EXPECT_NEAR(model.train_on_batch({column({8, 1, 1, 1}), ints({0, 1, 1, 1})}, {}).at("loss"), 2,
              1e-6);
  EXPECT_NEAR(snapshot(penalized)[0], 0.8, 1e-6);
  EXPECT_TRUE(penalized.name().starts_with("penalized"));
}

TEST(AddLoss, HasAGradientExactlyWhenItCounts) {
  const Tensor x = Input({1});
  const Tensor index = row_index();
  const Layer penalized = make_layer<Penalized>();
  const Tensor h = penalized(x * Variable(1.0F));
  const auto gradients = [&](const Tensor& y) {
    const Model model({x, index}, y);
    model.compile({.loss = "mse"});
    return model.gradients({column({3}), ints({1})}, column({0}));
  };
  const auto plain = [&] { return x; };
  // It is used for the choice, which passes no gradient, and by the branch that is not taken.
  EXPECT_TRUE(near_gradient(gradients(ops::cond(
                                          h < 0, [&] { return h; }, plain))
                                .at(penalized.weights()[0]),
                            3.0F));
  EXPECT_EQ(
      gradients(ops::switch_case(index, {[&] { return ops::stop_gradient(h); }, plain})).size(),
      0U);
}

TEST(Lambda, ThatIsFrozenFreezesTheVariablesItMeets) {
  const Variable gain(2.0F);
  const Lambda lambda([&](const Tensor& t) { return t * gain; }, {.trainable = false});
  (void)lambda(Input({1}));
  EXPECT_FALSE(gain.trainable());
  lambda.set_trainable(true);
  EXPECT_TRUE(gain.trainable());
}

}  // namespace
}  // namespace switchyard::tests
