// What the experts of a MixtureOfExperts see.
#include <switchyard/layers/activations.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

Layer tracker() { return BatchNormalization({.momentum = 0}); }
double mean_seen(const Layer& tracker) { return snapshot(tracker)[2]; }

// With every expert chosen, routing must give what running them all does.
void expect_as_if_all_ran(const TensorList& inputs, const Tensor& x,
                          const std::vector<Layer>& experts, const Layer& gate, const Feed& feed) {
  const auto build = [&](bool all) {
    const Model model(inputs, MixtureOfExperts(experts, {.top_k = static_cast<int>(experts.size()),
                                                         .train_all_experts = all,
                                                         .gate = gate})(x));
    model.compile({.loss = "mse"});
    return model;
  };
  const Model routed = build(false), all = build(true);
  const Array y = all.predict(feed, {.training = true});
  EXPECT_TRUE(near(routed.predict(feed, {.training = true}), y));
  const auto got = routed.gradients(feed, noise(y.shape())),
             want = all.gradients(feed, noise(y.shape()));
  for (const Variable& weight : all.trainable_weights())
    EXPECT_TRUE(near(got.at(weight), want.at(weight))) << weight.name();
}

TEST(Experts, SeeTheirFirstAndSecondChoicesTogether) {
  const Layer first = tracker(), gate = Dense(2, {.use_bias = false});
  const Tensor x = Input({1});
  const Model model(x, MixtureOfExperts({first, tracker()}, {.top_k = 2, .gate = gate})(x));
  gate.set_weights({floats({1, -1}, {1, 2})});
  model.update_statistics(floats({-3, -2, -1, 1, 2, 3}, {6, 1}));
  EXPECT_NEAR(snapshot(first)[3], 14.0 / 3, 1e-4);
}

TEST(Experts, RunOnceAndCountEveryChoice) {
  const Tensor x = Input({1});
  const auto expert = [](const std::string& name) {
    return Lambda([=](const Tensor& t) { return ops::print(name, t); });
  };
  const Lambda gate([](const Tensor& t) { return t * ops::constant(floats({1, 2, 3})); });
  const Model model(x, MixtureOfExperts({expert("a"), expert("b"), expert("c")},
                                        {.top_k = 2, .gate = gate, .name = "mix"})(x));
  RouteCounts routes;
  const std::string lines = logged([&] {
    model.predict(floats({1, -1, 2}, {3, 1}), {.routes = &routes});
  });
  EXPECT_EQ(lines,
            "a [-1] of shape (1, 1)\nb [1, -1, 2] of shape (3, 1)\nc [1, 2] of shape (2, 1)\n");
  ASSERT_EQ(routes.size(), 1U);
  std::vector<std::int64_t> rows;
  for (const BranchRows& branch : routes.at("mix")) rows.push_back(branch.rows);
  EXPECT_EQ(rows, (std::vector<std::int64_t>{1, 3, 2}));
}

TEST(Experts, KeepPaddingOutOfTheirStatistics) {
  const Array tokens = floats({1, 3, 0, 0}, {1, 4, 1});
  const Lambda gate([](const Tensor& t) { return t * 0 + ops::constant(floats({1, 0})); });
  for (const Shape& row : {Shape{4, 1}, Shape{None, 1}}) {
    for (const auto& [top_k, all] : {std::pair{1, false}, {2, false}, {1, true}}) {
      const Layer norm = tracker();
      const Tensor x = Input({.shape = row});
      const MixtureOfExperts mix({norm, Dense(1)},
                                 {.top_k = top_k, .train_all_experts = all, .gate = gate});
      const Model model(x, mix(Masking()(x)));
      model.compile({.optimizer = "sgd", .loss = "mse"});
      model.train_on_batch(tokens, tokens);
      EXPECT_NEAR(mean_seen(norm), 2, 1e-5) << row << top_k << all;
    }
  }
}

TEST(Experts, GetTheMaskOfStepsThatHoldSeveralTokens) {
  const Layer norm = tracker();
  const Tensor x = Input({2, 2, 1});
  const MixtureOfExperts mix({norm, Dense(1)}, {.top_k = 2});
  const Model model(x, mix(x, {.mask = ops::all(x > 0, {2, 3})}));
  model.update_statistics(floats({1, 3, 0, 9}, {1, 2, 2, 1}));
  EXPECT_NEAR(mean_seen(norm), 2, 1e-5);
}

TEST(Experts, OfWholeSequencesGetTheMaskAndPassItOn) {
  for (const auto& [top_k, all] : {std::pair{1, false}, {2, false}, {2, true}}) {
    const auto expert = [] { return GRU(2); };
    const auto stepwise = [] { return LSTM(2, {.return_sequences = true}); };
    const Tensor x = Input({None, 1}), steps = Masking()(x);
    const MixtureOfExpertsOptions options{.top_k = top_k,
                                          .train_all_experts = all,
                                          .gate = Sequential({GlobalAveragePooling1D(), Dense(3)})};
    const Tensor last = MixtureOfExperts({expert(), expert(), expert()}, options)(steps);
    const Tensor each = MixtureOfExperts({stepwise(), stepwise(), stepwise()}, options)(steps);
    const Model model(x, last + GlobalAveragePooling1D()(each));
    EXPECT_TRUE(
        near(model.predict(floats({1, 2, 0, 0, -3, 1, 0, 0}, {2, 4, 1}), {.training = true}),
             model.predict(floats({1, 2, -3, 1}, {2, 2, 1}), {.training = true})));
  }
}

TEST(Experts, SeeOnlyTheRowsOfAnEnclosingBranch) {
  const Layer norm = tracker();
  const Tensor x = Input({None, 1}), route = row_index();
  const MixtureOfExperts mix({norm, Dense(1)}, {.top_k = 2});
  const Model model({x, route}, SwitchCase({mix, Dense(1)})(route, Masking()(x)));
  model.update_statistics({floats({1, 0, 50, 60, 3, 5}, {3, 2, 1}), ints({0, 1, 0})});
  EXPECT_NEAR(mean_seen(norm), 3, 1e-5);
}

TEST(Experts, GiveTheResultsAndGradientsOfRunningThemAll) {
  const Tensor rows = Input({3}), other = Input({3});
  const Tensor shift = Dense(3)(other);
  const Layer capturing = Lambda([&](const Tensor& t) { return t * shift; });
  const Layer nested =
      MixtureOfExperts({Dense(3), Dense(3), Dense(3)}, {.top_k = 2, .balance_loss_weight = 0});
  expect_as_if_all_ran({rows, other}, rows, {Dense(3, "tanh"), capturing, nested}, Dense(3),
                       {noise({5, 3}), noise({5, 3}, 2)});

  const Tensor tokens = Input({None, 2});
  expect_as_if_all_ran(tokens, Masking()(tokens), {Sequential({Dense(2), Softmax()}), tracker()},
                       Dense(2), floats({1, 2, 0, 0, 3, -1, 4, 2, 1, 1, 0, 0}, {2, 3, 2}));

  const Tensor one_row = Input({.batch_shape = {1, 3}});
  expect_as_if_all_ran(one_row, one_row, {Dense(2), Dense(2)}, Dense(2), noise({1, 3}));
}

// The gate values of a positive input are 1/8, 2/8 and 5/8, and expert i multiplies by 10^i.
Model scaling_experts(const Shape& batch_shape, bool normalize_gates) {
  const Lambda gate([](const Tensor& t) {
    return ops::sign(t) * ops::log(ops::constant(floats({1, 2, 5})));
  });
  std::vector<Layer> experts;
  for (const double factor : {1, 10, 100})
    experts.push_back(Lambda([=](const Tensor& t) { return t * factor; }));
  const Tensor x = Input({.batch_shape = batch_shape});
  const MixtureOfExperts layer(
      experts,
      {.top_k = 2, .gate = gate, .normalize_gates = normalize_gates, .return_choices = true});
  return {x, layer.call({x})};
}

TEST(Experts, ReturnTheirChoicesWithGatesThatMayBeNormalized) {
  const Outputs plain = scaling_experts({None, 1}, false).predict(column({2}));
  EXPECT_TRUE(near(plain[0], column({2 * (500 + 20) / 8.F})));
  EXPECT_TRUE(near(plain[2], floats({5 / 8.F, 2 / 8.F}, {1, 2})));
  // Those of a negative one are 10/17, 5/17 and 2/17.
  for (const Shape& shape : {Shape{None, 1}, Shape{2, 1}, Shape{None, None, 1}, Shape{1, 2, 1}}) {
    SCOPED_TRACE(to_string(shape));
    const auto ending_in = [&](int size) {
      return shape.rank() == 2 ? Shape{2, size} : Shape{1, 2, size};
    };
    const Model model = scaling_experts(shape, true);
    EXPECT_EQ(model.outputs()[0].shape(), shape);
    const Outputs y = model.predict(floats({7, -3}, ending_in(1)));
    EXPECT_TRUE(near(y[0], floats({520, -12}, ending_in(1))));
    EXPECT_TRUE(near(y[1], ints({2, 1, 0, 1}, ending_in(2))));
    EXPECT_TRUE(near(y[2], floats({5 / 7.F, 2 / 7.F, 2 / 3.F, 1 / 3.F}, ending_in(2))));
  }
}

}  // namespace
}  // namespace switchyard::tests
