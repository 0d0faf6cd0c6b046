// Losses, metrics, schedules and optimizers, against values worked out by hand.
#include "scores/codecs.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

Logs score(const Array& y_true, const Array& y_pred, CompileOptions options,
           const Feed& weights = {}) {
  const Tensor x = Input({y_pred.shape()[1]});
  const Model model(x, x);
  model.compile(std::move(options));
  return model.evaluate(y_pred, y_true, {.batch_size = 3, .verbose = 0, .sample_weight = weights});
}

TEST(Losses, MatchTheirDefinitionsAndRoundTrip) {
  const std::vector<std::pair<Loss, double>> expected{
      {"mse", 0.0625},
      {"mean_absolute_error", 0.25},
      {losses::Huber({.delta = 0.1}), 0.02},
      {"log_cosh", 0.0309298},
      {"hinge", 0.75},
      {"squared_hinge", 0.8125},
      {"categorical_hinge", 0.5},
      {"kl_divergence", 0.2876821},
      {"poisson", 0.6438410},
      {"cosine_similarity", -0.9486833},
      {"msle", 0.0338118},
      {"binary_crossentropy", 0.2876821},
      {"categorical_crossentropy", 0.2876821},
      {losses::CategoricalCrossentropy({.from_logits = true, .label_smoothing = 0.2}), 0.5240770},
      {losses::BinaryCrossentropy({.from_logits = true}), 0.6064052},
      {losses::MeanSquaredError({"sum"}), 0.125}};
  for (const auto& [loss, value] : expected) {
    const Loss copy = detail::Codec<Loss>::read(detail::Codec<Loss>::write(loss));
    EXPECT_NEAR(score(floats({0, 1, 1, 0}, {2, 2}), floats({0.25, 0.75, 0.75, 0.25}, {2, 2}),
                      {.loss = copy})
                    .at("loss"),
                value, 3e-6);
  }
  EXPECT_NEAR(score(ints({1, -1}), floats({0.25, 0.75, 0.5, 0.5}, {2, 2}),
                    {.loss = losses::SparseCategoricalCrossentropy({.ignore_class = -1})})
                  .at("loss"),
              0.2876821, 1e-6);
  EXPECT_TRUE(refuses([] { Loss("mean_squared_eror"); }, {"did you mean \"mean_squared_error\""}));
}

TEST(Metrics, BinaryOnesAddUpOverBatches) {
  const Array labels = floats({0, 0, 1, 1, 1});
  const Array scores = floats({0.1F, 0.6F, 0.35F, 0.4F, 0.9F}, {5, 1});
  const Logs logs = score(
      labels, scores,
      {.metrics = {"accuracy", "precision", "recall", "auc", "rmse",
                   metrics::AUC({.curve = "PR", .summation_method = "majoring", .name = "pr"})},
       .weighted_metrics = {"accuracy"}},
      floats({6, 1, 1, 1, 1}));
  const Logs expected{{"accuracy", 0.4},
                      {"weighted_accuracy", 0.7},
                      {"precision", 0.5},
                      {"recall", 1 / 3.0},
                      {"auc", 4 / 6.0},
                      {"rmse", std::sqrt(1.1625 / 5)},
                      {"pr", (1 + 2 / 3.0 + 0.75) / 3}};
  for (const auto& [name, value] : expected) EXPECT_NEAR(logs.at(name), value, 1e-6) << name;
}

TEST(Metrics, AccuracyFollowsTheShapes) {
  const Array scores = floats({1, 2, 3, 3, 2, 1}, {2, 3});
  const Logs sparse =
      score(ints({2, 1}), scores,
            {.metrics = {"accuracy", metrics::SparseTopKCategoricalAccuracy({2, "top"})}});
  const Logs dense = score(floats({0, 0, 1, 0, 0, 1}, {2, 3}), scores,
                           {.metrics = {"accuracy", metrics::TopKCategoricalAccuracy({2, "top"})}});
  EXPECT_EQ(sparse, (Logs{{"accuracy", 0.5}, {"loss", 0}, {"top", 1}}));
  EXPECT_EQ(dense, (Logs{{"accuracy", 0.5}, {"loss", 0}, {"top", 0.5}}));
}

TEST(Compile, NamesOutputsAndSkipsThoseWithoutALoss) {
  const Tensor x = Input({1});
  const auto named = [&](const char* name) { return Activation("linear", {.name = name})(x); };
  const Model model(x, {named("a"), named("b"), named("c")});
  model.compile({.loss = {{"c", "mae"}, {"a", "mse"}},
                 .loss_weights = {{"c", 10}},
                 .metrics = {{"a", "mae"}}});
  EXPECT_EQ(model.test_on_batch(floats({3}), {{"c", floats({2})}, {"a", floats({1})}}),
            (Logs{{"a_loss", 4}, {"a_mae", 2}, {"c_loss", 1}, {"loss", 14}}));
  EXPECT_TRUE(refuses(
      [&] {
        model.compile({.loss = {"mse", "mse"}});
      },
      {"3 outputs", "2 entries"}));
}

TEST(Compile, SpreadsMetricsOverOutputsAsKerasDoes) {
  const Tensor x = Input({1});
  const Model model(x, {Dense(1, {.name = "a"})(x), Dense(1, {.name = "b"})(x)});
  const auto figures = [&](const ForOutputs<Metric>& metrics) {
    model.compile({.loss = std::vector<Loss>{"mse", "mae"}, .metrics = metrics});
    std::string names;
    for (const auto& [name, value] : model.test_on_batch(floats({1}), {floats({1}), floats({1})})) {
      if (!name.ends_with("loss")) names += name + " ";
    }
    return names;
  };
  EXPECT_EQ(figures({"mae"}), "a_mae b_mae ");
  EXPECT_EQ(figures({"mae", "mape"}), "a_mae b_mape ");
  EXPECT_EQ(figures(std::vector<std::string>{"mae", "mape"}), "a_mae b_mape ");
  EXPECT_EQ(figures({{"b", {"mae", "mape"}}}), "b_mae b_mape ");
  EXPECT_EQ(figures({{"", {"mae", "mape"}}}), "a_mae a_mape b_mae b_mape ");
  EXPECT_TRUE(refuses([&] { model.compile({.loss = {{"a", {"mse", "mae"}}}}); }, {"one loss"}));
}

TEST(Schedules, GiveKerassRates) {
  using namespace schedules;
  const std::vector<std::pair<LearningRate, std::vector<float>>> expected{
      {ExponentialDecay({1, 2, 0.25}), {1, 0.5, 0.25, 0.125, 0.0625}},
      {InverseTimeDecay({1, 2, 1, true}), {1, 1, 0.5, 0.5, 1 / 3.F}},
      {PolynomialDecay({1, 2, 0, 1, true}), {1, 0.5, 0, 0.25, 0}},
      {CosineDecay({0, 2, 0.2, 1, 1}), {0, 1, 0.6F, 0.2F, 0.2F}},
      {CosineDecayRestarts({1, 2, 1, 0.5}), {1, 0.5, 0.5, 0.25, 0.25}},
      {PiecewiseConstantDecay({1, 3}, {3, 2, 1}), {3, 3, 2, 2, 1}}};
  for (const auto& [schedule, rates] : expected) {
    for (int step = 0; step < 5; ++step) EXPECT_NEAR(schedule(step), rates[step], 1e-6) << step;
  }
  EXPECT_TRUE(refuses([] { CosineDecay({.initial_learning_rate = 1}); }, {"decay_steps"}));
}

// A weight from 0, after one step with each gradient.
Array stepped(const Optimizer& optimizer, const std::vector<Array>& gradients) {
  const Variable weight(Array::zeros(gradients[0].shape()));
  for (const Array& values : gradients) {
    Gradients step;
    step.set(weight, values);
    optimizer.apply(step);
  }
  return weight.value();
}

TEST(Optimizers, ClipAccumulateAndAverage) {
  using optimizers::SGD;
  const Array g = floats({3, -4});
  EXPECT_TRUE(near(stepped(SGD({.learning_rate = 1, .clipnorm = 1}), {g}), floats({-0.6F, 0.8F})));
  EXPECT_TRUE(near(stepped(SGD({.learning_rate = 1, .clipvalue = 3.5}), {g}), floats({-3, 3.5})));
  EXPECT_TRUE(near(
      stepped(SGD({.learning_rate = 1, .gradient_accumulation_steps = 2}), {g, floats({1, 0}), g}),
      floats({-2, 2})));
  EXPECT_TRUE(near(stepped(SGD({.learning_rate = 1,
                                .use_ema = true,
                                .ema_momentum = 0.5,
                                .ema_overwrite_frequency = 2}),
                           {g, g}),
                   floats({-4.5, 6})));
  EXPECT_TRUE(refuses([] { SGD({.clipnorm = 1, .clipvalue = 1}); }, {"only one"}));
}

TEST(Optimizers, TunedMatchesGeneralOnEveryTarget) {
  using namespace optimizers;
  const std::vector<Array> gradients{noise({37}, 1), noise({37}, 2), noise({37}, 3)};
  const std::vector<std::function<Optimizer()>> makers{
      [] { return SGD({.learning_rate = 0.1, .weight_decay = 0.5, .clipvalue = 1}); },
      [] { return SGD({.learning_rate = 0.1, .momentum = 0.9, .nesterov = true}); },
      [] { return SGD({.learning_rate = 0.1, .momentum = 0.9, .global_clipnorm = 2}); },
      [] { return Adam({.learning_rate = 0.1, .beta_2 = 0.5, .amsgrad = true}); },
      [] { return AdamW({.learning_rate = 0.1}); },
      [] { return RMSprop({.learning_rate = 0.1}); },
      [] { return RMSprop({.learning_rate = 0.1, .momentum = 0.5, .centered = true}); },
      [] { return Adagrad({.learning_rate = 0.1}); }};
  for (const auto& make : makers) {
    Array reference;
    on_reference_path([&] {
      reference = stepped(detail::Codec<Optimizer>::read(detail::Codec<Optimizer>::write(make())),
                          gradients);
    });
    for_each_simd_target([&] { EXPECT_TRUE(near(stepped(make(), gradients), reference)); });
  }
}

TEST(Optimizers, GradientsInFactorsGiveTheSameUpdate) {
  const auto trained = [](std::int64_t rows) {
    set_random_seed(4);
    const Tensor x = Input({70});
    const Tensor index = row_index();
    const Dense shared(160, "tanh");
    const Model model({x, index}, SwitchCase({Dense(48), Dense(48)})(
                                      index, shared(shared(Dense(160, "tanh")(x)))));
    model.compile(
        {.optimizer = optimizers::SGD(
             {.learning_rate = 1, .momentum = 0.5, .weight_decay = 0.01, .clipvalue = 0.02}),
         .loss = "mse"});
    const std::vector<double> before = snapshot(model);
    for (int step = 0; step < 2; ++step)
      model.train_on_batch({noise({rows, 70}), labels({rows}, 2)}, noise({rows, 48}));
    std::vector<double> moves = snapshot(model);
    for (std::size_t i = 0; i < moves.size(); ++i) moves[i] -= before[i];
    return Array::from(moves, {moves.size()});
  };
  for (const std::int64_t rows : {1, 7, 30}) {
    Array reference;
    on_reference_path([&] { reference = trained(rows); });
    for_each_simd_target([&] { EXPECT_TRUE(near_gradient(trained(rows), reference)) << rows; });
  }
}

}  // namespace
}  // namespace switchyard::tests
