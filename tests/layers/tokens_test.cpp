// Routing tokens, and the rows of a fixed batch.
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/reshaping.hpp>
#include <switchyard/layers/sequences.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// Compares with running both branches on everything.
void expect_like_where(const Shape& index_shape, const Shape& x_shape, const Feed& feed) {
  const Tensor x = Input({.batch_shape = x_shape});
  const Tensor index = Input({.batch_shape = index_shape, .dtype = int32});
  const Layer trunk = Dense(3, "tanh"), a = Dense(2, "tanh"), b = Dense(2);
  const Tensor h = trunk(x);
  const Model routed({x, index}, SwitchCase({a, b}, {.per_token = true})(index, h));
  const Model dense({x, index}, ops::where(ops::expand_dims(index, -1) == 0, a(h), b(h)));
  EXPECT_EQ(routed.outputs()[0].shape(), dense.outputs()[0].shape());
  const Array y = dense.predict(feed);
  EXPECT_TRUE(near(routed.predict(feed), y));
  for (const Model& model : {routed, dense}) model.compile({.loss = "mse"});
  const auto got = routed.gradients(feed, noise(y.shape())),
             want = dense.gradients(feed, noise(y.shape()));
  for (const Variable& weight : dense.weights())
    EXPECT_TRUE(near_gradient(got.at(weight), want.at(weight))) << weight.name();
}

TEST(PerToken, GivesWhatRunningEveryBranchDoes) {
  const Array x = noise({4, 5, 3}), index = labels({4, 5}, 2);
  expect_like_where({None, None}, {None, None, 3}, {x, index});
  expect_like_where({None, 5}, {None, 5, 3}, {x, index});
  expect_like_where({4, 5}, {4, 5, 3}, {x, index});
  expect_like_where({4, None}, {4, None, 3}, {x, index});
  expect_like_where({None, 2, 3}, {None, 2, 3, 3}, {noise({4, 2, 3, 3}), labels({4, 2, 3}, 2)});
}

TEST(PerToken, RoutesTheRowsOfAFixedBatch) {
  const Array x = noise({4, 3}), index = ints({1, 0, 0, 1});
  expect_like_where({4}, {4, 3}, {x, index});
  expect_like_where({None}, {None, 3}, {x, index});
}

TEST(PerToken, ABranchWithoutTokensHasNoGradient) {
  const Tensor x = Input({None, 1}), index = Input({.shape = {None}, .dtype = int32});
  const Layer used = Dense(1), idle = Dense(1);
  const Model model({x, index},
                    SwitchCase({used, idle}, {.name = "kinds", .per_token = true})(index, x));
  model.compile({.optimizer = "adamw", .loss = "mse"});
  const Array tokens = noise({2, 3, 1}), zeros = Array::zeros({2, 3}, int32);
  const auto before = snapshot(idle);
  model.train_on_batch({tokens, zeros}, tokens);
  EXPECT_EQ(snapshot(idle), before);
  RouteCounts routes;
  model.predict({tokens, ints({0, 1, 1, 1, 0, 1}, {2, 3})}, {.routes = &routes});
  EXPECT_EQ(routes.at("kinds")[1].rows, 4);
}

TEST(PerToken, PaddingIsMaskedInABranchAndAfterIt) {
  const Tensor x = Input({None, 1}), index = Input({.shape = {None}, .dtype = int32});
  const Layer tracker = BatchNormalization({.momentum = 0});
  const Tensor masked = Masking()(x);
  const Array tokens = floats({2, 4, 0, 9, 0, 0}, {2, 3, 1});
  const Array kinds = ints({0, 0, 0, 1, 0, 1}, {2, 3});
  const auto plus_ten = [](const Tensor& t) { return t + 10; };
  Model({x, index}, SwitchCase({tracker, plus_ten}, {.per_token = true})(index, masked))
      .update_statistics({tokens, kinds});
  EXPECT_NEAR(snapshot(tracker)[2], 3, 1e-6);

  const Tensor y = SwitchCase({Identity(), plus_ten}, {.per_token = true})(index, masked);
  EXPECT_TRUE(near(Model({x, index}, GlobalAveragePooling1D()(y)).predict({tokens, kinds}),
                   column({3, 19})));
}

TEST(PerToken, RefusesAnIndexOfOtherTokens) {
  const auto route = [](const Tensor& index, const Tensor& x, bool per_token = true) {
    return SwitchCase({Identity(), Identity()}, {.per_token = per_token})(index, x);
  };
  const Tensor x = Input({None, 2}), index = Input({.shape = {None}, .dtype = int32});
  EXPECT_TRUE(
      refuses([&] { route(index, x, false); }, {"(None, None)", "per_token", "ops::where"}));
  EXPECT_TRUE(refuses(
      [&] {
        route(Input({.shape = {3}, .dtype = int32}), Input({4, 2}));
      },
      {"(None, 3)", "(None, 4, 2)"}));
  const Model model({x, index}, route(index, x));
  EXPECT_TRUE(refuses(
      [&] {
        model.predict({noise({2, 3, 2}), labels({2, 4}, 2)});
      },
      {"(2, 4)", "(2, 3)"}));
}

TEST(AsRows, LetsConditionalsChooseForEachRowOfAFixedBatch) {
  const Tensor fixed = Input({.batch_shape = {3, 1}});
  const Variable gain(floats({2}));
  const auto choose = [&](const Tensor& x) {
    return ops::cond(
        x > 0, [&] { return gain * ops::sqrt(x); }, [&] { return -x; });
  };
  EXPECT_TRUE(refuses([&] { choose(fixed); }, {"(3, 1)", "ops::as_rows"}));
  const Model model(fixed, ops::reshape(choose(ops::as_rows(fixed)), ops::shape(fixed)));
  EXPECT_TRUE(near(model.predict(column({4, -1, 9, -2, -3, 1})), column({4, 1, 6, 2, 3, 2})));
  Predictor predictor = model.predictor();
  std::ranges::copy(std::array{4.F, -1.F, 9.F}, predictor.input<float>(0).begin());
  predictor.run();
  EXPECT_EQ(predictor.output<float>(0)[2], 6);
  // The loss is (4^2 + 1 + 6^2) / 3. A root of the negative row would make its gradient NaN.
  model.compile({.loss = "mse"});
  EXPECT_TRUE(near(model.gradients(column({4, -1, 9}), column({0, 0, 0})).at(gain),
                   floats({2 * (4 * 2 + 6 * 3) / 3.F})));
  EXPECT_TRUE(refuses([&] { ops::as_rows(ops::sum(fixed)); }, {"as_rows", "()"}));
}

}  // namespace
}  // namespace switchyard::tests
