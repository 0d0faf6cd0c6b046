#include <switchyard/callbacks.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// y = w x, from w = 1, with a rate of 0 unless one is given.
Model line(double rate = 0) {
  const Sequential model({Input({1}), Dense(1, {.use_bias = false, .kernel_initializer = "ones"})});
  model.compile(
      {.optimizer = optimizers::SGD({.learning_rate = rate}), .loss = "mse", .metrics = {"mae"}});
  return model;
}

Model noisy_network() {
  set_random_seed(5);
  const Sequential model(
      {Dense(8, "relu"), Dropout(0.3), BatchNormalization(), Dense(3, "softmax")});
  model.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy"});
  return model;
}

// Gives "val_loss" the values of a script.
class Scripted : public Callback {
 public:
  explicit Scripted(std::vector<double> values) : values_(std::move(values)) {}
  void on_epoch_end(const Model& /*model*/, int epoch, Logs& logs) override {
    logs["val_loss"] = values_.at(epoch);
  }

 private:
  std::vector<double> values_;
};

History fit_with(const Model& model, const std::vector<double>& script,
                 const std::shared_ptr<Callback>& callback) {
  return model.fit(column({1}), column({0}),
                   {.epochs = static_cast<int>(script.size()),
                    .verbose = 0,
                    .callbacks = {std::make_shared<Scripted>(script), callback}});
}

TEST(Fit, AveragesOverRowsAndValidatesOnTheLastOnes) {
  const History history = line().fit(column({1, 2, 3, 4, 10}), Array::zeros({5}),
                                     {.batch_size = 3, .verbose = 0, .validation_split = 0.2});
  EXPECT_EQ(history.size(), 4U);
  EXPECT_NEAR(history.at("loss")[0], 7.5, 1e-5);
  EXPECT_NEAR(history.at("mae")[0], 2.5, 1e-5);
  EXPECT_NEAR(history.at("val_loss")[0], 100, 1e-5);
}

TEST(Fit, WritesOnePlainLineForEachEpoch) {
  const std::string text = logged([] {
    line().fit(column({2}), column({0}),
               {.epochs = 2, .verbose = 2, .validation_data = {column({3}), column({0})}});
  });
  EXPECT_TRUE(text.starts_with("Epoch 1/2 - 1 steps - "));
  EXPECT_TRUE(text.ends_with("loss: 4.0000 - mae: 2.0000 - val_loss: 9.0000 - val_mae: 3.0000\n"));
  EXPECT_EQ(std::ranges::count(text, '\n'), 2);
}

TEST(Fit, TheSameSeedGivesTheSameBitsHoweverEpochsAreCut) {
  const Array x = noise({50, 4});
  const Array y = labels({50}, 3);
  const auto trained = [&](const std::vector<int>& epochs, bool shuffle) {
    const Model model = noisy_network();
    for (const int count : epochs)
      model.fit(x, y, {.batch_size = 8, .epochs = count, .verbose = 0, .shuffle = shuffle});
    return snapshot(model);
  };
  EXPECT_EQ(trained({3}, true), trained({1, 2}, true));
  EXPECT_NE(trained({3}, true), trained({3}, false));
}

TEST(Fit, ASourceTrainsAsArraysDo) {
  const Array x = noise({20, 4});
  const Array y = labels({20}, 3);
  const BatchSource source = [&](int /*epoch*/, std::int64_t index) -> std::optional<Batch> {
    if (index == 3) return std::nullopt;
    const std::int64_t end = std::min<std::int64_t>(8 * index + 8, 20);
    return Batch{x.rows(8 * index, end), y.rows(8 * index, end)};
  };
  const Model streamed = noisy_network();
  const History history =
      streamed.fit(source, {.epochs = 2, .verbose = 0, .validation_source = source});
  const Model whole = noisy_network();
  EXPECT_EQ(whole.fit(x, y,
                      {.batch_size = 8,
                       .epochs = 2,
                       .verbose = 0,
                       .validation_data = {x, y},
                       .shuffle = false}),
            history);
  EXPECT_EQ(snapshot(streamed), snapshot(whole));
}

TEST(Fit, WeighsSamplesAndClassesButDividesByTheirCount) {
  const Array x = column({2, 4});
  const Array y = column({0, 1});
  EXPECT_NEAR(line().evaluate(x, y, {.verbose = 0, .sample_weight = floats({3, 1})}).at("loss"),
              10.5, 1e-5);
  const History history = line().fit(x, y, {.verbose = 0, .class_weight = {{0, 3}}});
  EXPECT_NEAR(history.at("loss")[0], 10.5, 1e-5);
  EXPECT_NEAR(history.at("mae")[0], 2.5, 1e-5);
}

TEST(Fit, NamesBadData) {
  const Model model = noisy_network();
  const FitOptions quiet{.verbose = 0};
  EXPECT_TRUE(refuses(
      [&] {
        model.fit(noise({2, 4}), ints({0, 3}), quiet);
      },
      {"label 3", "3 classes"}));
  EXPECT_TRUE(refuses([&] { model.fit(noise({2, 4}), floats({0, 0.5}), quiet); }, {"label 0.5"}));
  EXPECT_TRUE(refuses([&] { model.fit(noise({2, 4}), ints({0}), quiet); }, {"2 rows", "(1,)"}));
  EXPECT_TRUE(refuses([&] { model.fit(noise({0, 4}), ints({}), quiet); }, {"no rows"}));
  EXPECT_TRUE(refuses(
      [&] {
        Sequential({Dense(1)}).fit(noise({2, 4}), ints({0, 1}));
      },
      {"compile"}));
  model.compile({.loss = "mse"});
  EXPECT_TRUE(refuses(
      [&] {
        model.fit(noise({2, 4}), ints({0, 1}), quiet);
      },
      {"(None,)", "(None, 3)", "sparse"}));
}

TEST(Fit, AStepThatThrowsChangesNothing) {
  const Array x = noise({4, 4});
  const Model twin = noisy_network();
  twin.train_on_batch(x, ints({0, 1, 2, 0}));
  const Model model = noisy_network();
  Array poisoned = x.copy();
  poisoned.mutable_values<float>()[5] = std::nanf("");
  EXPECT_TRUE(refuses([&] { model.train_on_batch(x, ints({0, 1, 2, 9})); }, {"label 9"}));
  EXPECT_TRUE(refuses([&] { model.train_on_batch(poisoned, ints({0, 1, 2, 0})); }, {"NaN"}));
  EXPECT_TRUE(refuses(
      [&] {
        model.fit(poisoned, ints({0, 1, 2, 0}), {.verbose = 0});
      },
      {"NaN", "batch 1 of epoch 1"}));
  logged([&] {
    model.fit(poisoned, ints({0, 1, 2, 0}),
              {.epochs = 3, .verbose = 0, .callbacks = {callbacks::TerminateOnNaN()}});
  });

  class Thrower : public Callback {
    void on_train_batch_begin(const Model& /*model*/, std::int64_t /*batch*/) override {
      throw std::domain_error("the user's own");
    }
  };
  EXPECT_THROW(
      model.fit(x, ints({0, 1, 2, 0}), {.verbose = 0, .callbacks = {std::make_shared<Thrower>()}}),
      std::domain_error);
  model.train_on_batch(x, ints({0, 1, 2, 0}));
  EXPECT_EQ(snapshot(model), snapshot(twin));
}

TEST(Fit, ReportsRoutesAndShufflesWholeBatchesBesideBlocks) {
  const Tensor x = Input({1});
  const Tensor index = batch_index();
  const auto plus = [&](int amount) { return [&x, amount] { return x + amount; }; };
  const Model model({x, index},
                    SwitchCase({plus(10)}, {.default_branch = plus(20), .name = "pick"})(index));
  model.compile({.loss = "mse"});
  const Feed feed{column({1, 2, 3, 4, 5}), ints({0, 7, 0})};
  const Array y = column({11, 12, 23, 24, 15});
  std::array<RouteCounts, 3> counts;
  EXPECT_EQ(model.fit(feed, y, {.batch_size = 2, .epochs = 4, .verbose = 0, .routes = &counts[0]})
                .at("loss"),
            std::vector<double>(4, 0));
  model.evaluate(feed, y, {.batch_size = 2, .verbose = 0, .routes = &counts[1]});
  (void)model.predict(feed, {.batch_size = 2, .routes = &counts[2]});
  for (const RouteCounts& routes : counts) {
    EXPECT_EQ(routes.at("pick")[0].rows, 3);
    EXPECT_EQ(routes.at("pick")[1].branch, "default");
    EXPECT_EQ(routes.at("pick")[1].rows, 2);
  }
}

TEST(CustomLoop, MatchesTrainOnBatch) {
  const Model looped = line(0.1);
  looped.compile(
      {.optimizer = looped.optimizer(), .loss = [](const Tensor& y_true, const Tensor& y_pred) {
         return ops::square(y_pred - y_true);
       }});
  const Model stepped = line(0.1);
  for (int step = 0; step < 3; ++step) {
    looped.optimizer().apply(looped.gradients(column({1, 2}), floats({3, 5})));
    stepped.train_on_batch(column({1, 2}), floats({3, 5}));
  }
  EXPECT_TRUE(near(looped.get_weights()[0], stepped.get_weights()[0]));
  EXPECT_EQ(looped.optimizer().iterations(), 3);
}

TEST(Callbacks, EarlyStoppingWaitsAndRestores) {
  const Model model = line(0.25);  // Each epoch halves the weight.
  EXPECT_EQ(fit_with(model, {5, 3, 4, 3, 1},
                     callbacks::EarlyStopping({.patience = 2, .restore_best_weights = true}))
                .at("loss")
                .size(),
            4U);
  EXPECT_EQ(snapshot(model)[0], 0.25);
  EXPECT_TRUE(refuses(
      [&] {
        model.fit(column({1}), column({0}),
                  {.verbose = 0, .callbacks = {callbacks::EarlyStopping()}});
      },
      {"val_loss", "mae"}));
  EXPECT_TRUE(refuses([] { callbacks::EarlyStopping({.monitor = "score"}); }, {"mode"}));
}

TEST(Callbacks, SetTheLearningRate) {
  const auto plateau = callbacks::ReduceLROnPlateau({.factor = 0.5, .patience = 2, .min_lr = 0.1});
  EXPECT_EQ(fit_with(line(0.25), {3, 3, 3, 3, 3, 3}, plateau).at("learning_rate"),
            (std::vector<double>{0.25, 0.25, 0.25, 0.125, 0.125, 0.1}));
  const auto scheduler =
      callbacks::LearningRateScheduler([](int epoch, double rate) { return rate / (epoch + 1); });
  EXPECT_EQ(fit_with(line(0.75), {0, 0, 0}, scheduler).at("learning_rate"),
            (std::vector<double>{0.75, 0.375, 0.125}));
}

TEST(Callbacks, CheckpointsKeepOnlyImprovements) {
  const TemporaryFolder folder;
  const Model model = line(0.25);
  fit_with(model, {5, 6, 2.5},
           callbacks::ModelCheckpoint(folder / "run/{epoch:02d}-{val_loss:.1f}.keras",
                                      {.save_best_only = true}));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "run"), {}), 2);
  model.load_weights(folder / "run/01-5.0.keras");
  EXPECT_EQ(snapshot(model)[0], 0.5);
  EXPECT_TRUE(std::filesystem::exists(folder / "run/03-2.5.keras"));
}

TEST(Callbacks, CsvLoggerKeepsNamesAsTextAndAppends) {
  const TemporaryFolder folder;
  const Model model = line();
  model.compile({.optimizer = model.optimizer(),
                 .loss = "mse",
                 .metrics = {metrics::MeanAbsoluteError({"=a,\"b\""})}});
  fit_with(model, {7}, callbacks::CSVLogger(folder / "log.csv"));
  fit_with(model, {8}, callbacks::CSVLogger(folder / "log.csv", {.append = true}));
  EXPECT_EQ(read_text(folder / "log.csv"),
            "epoch,\"'=a,\"\"b\"\"\",loss,val_loss\n0,1,1,7\n0,1,1,8\n");
}

// Acts before the second batch.
class MeddlingCallback : public Callback {
 public:
  explicit MeddlingCallback(std::function<void(const Model&)> action)
      : action_(std::move(action)) {}
  void on_train_batch_begin(const Model& model, std::int64_t batch) override {
    if (batch == 1) action_(model);
  }

 private:
  std::function<void(const Model&)> action_;
};

TEST(Callbacks, MayChangeTheModelWithinAnEpoch) {
  Logs logs;
  const auto weight_after = [&](const std::function<void(const Model&)>& action) {
    const Model model = line(0.25);  // Each step halves the weight.
    const History history = model.fit(
        column({1, 1, 1}), column({0, 0, 0}),
        {.batch_size = 1, .verbose = 0, .callbacks = {std::make_shared<MeddlingCallback>(action)}});
    logs.clear();
    for (const auto& [name, values] : history) logs[name] = values[0];
    return snapshot(model)[0];
  };
  EXPECT_EQ(weight_after([](const Model& model) { model.set_trainable(false); }), 0.5);
  // A step on this row changes nothing, and must not take the place of the second batch.
  EXPECT_EQ(
      weight_after([](const Model& model) { model.train_on_batch(column({0}), column({0})); }),
      0.125);
  EXPECT_EQ(
      weight_after([](const Model& model) {
        model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.125, .momentum = 0.5}),
                       .loss = "mae"});
      }),
      0.5 - 0.125 - 0.1875);
  EXPECT_EQ(logs, (Logs{{"loss", (0.5 + 0.375) / 2}}));
}

TEST(Fit, ALossSeesTheSameDrawsAsTheModelWhoseTensorsItUses) {
  const Tensor x = Input({1});
  const Tensor hidden = Dropout(0.5)(
      Dense(1, {.kernel_initializer = "ones", .activity_regularizer = regularizers::L2(1)})(x));
  const Tensor doubled = Lambda([](const Tensor& t) { return t * 2; })(hidden);
  const Model model(x, hidden * 2);
  const Array ones = column(std::vector<float>(64, 1));
  model.compile({.loss = [&](const Tensor&, const Tensor& y) { return ops::abs(y - doubled); }});
  EXPECT_EQ(model.train_on_batch(ones, ones).at("loss"), 1);  // The penalty, once.

  const Tensor stray = Input({1});
  model.compile({.loss = [&](const Tensor&, const Tensor& y) { return y - stray; }});
  EXPECT_TRUE(refuses([&] { model.train_on_batch(ones, ones); }, {"loss", "model's inputs"}));
}

TEST(Fit, TrainsThroughBranchesOfDifferentRank) {
  const Tensor x = Input({1});
  const Tensor index = batch_index();
  const Variable w(1.0F);
  const Model model(
      {x, index},
      ops::switch_case(index, {[&] { return x * w; }, [&] { return ops::expand_dims(x * w, 1); }}));
  model.compile({.loss = "mse"});
  const Array zeros = column({0, 0});
  EXPECT_TRUE(near(model.gradients({column({1, 3}), 0}, zeros).at(w), 10.0F));
  EXPECT_TRUE(near(model.gradients({column({1, 3}), 1}, zeros.reshape({2, 1, 1})).at(w), 10.0F));
}

TEST(Fit, SaysWhenThereIsNothingToLearnOrToLearnFrom) {
  const Model model = line(0.1);
  model.set_trainable(false);
  const std::string warnings = logged([&] { model.fit(column({1}), column({0}), {.verbose = 0}); });
  EXPECT_NE(warnings.find("no trainable weights"), std::string::npos);
  model.compile({.metrics = {"mae"}});
  EXPECT_EQ(model.test_on_batch(column({1}), column({0})).at("mae"), 1);
  EXPECT_TRUE(refuses([&] { model.train_on_batch(column({1}), column({0})); }, {"no loss"}));
  model.compile({});
  EXPECT_TRUE(refuses([&] { model.test_on_batch(column({1}), column({0})); }, {"no loss"}));
}

TEST(CustomLoop, MovesStatisticsOnlyWhenAsked) {
  const auto network = [] {
    set_random_seed(2);
    const Sequential model({Input({3}), Dense(4), BatchNormalization(), Dense(1)});
    model.compile({.loss = "mse"});
    return model;
  };
  const Model whole = network(), by_hand = network();
  const Array x = noise({6, 3}), y = noise({6, 1}, 2);
  whole.train_on_batch(x, y);
  EXPECT_TRUE(refuses(
      [&] {
        by_hand.update_statistics(floats({1, 2, std::nanf("")}, {1, 3}));
      },
      {"moving_mean", "finite"}));
  by_hand.update_statistics(x);
  by_hand.optimizer().apply(by_hand.gradients(x, y));
  const std::vector<Array> want = whole.get_weights(), got = by_hand.get_weights();
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i])) << i;
}

TEST(Callbacks, ACheckpointThatCannotBeWrittenIsRefusedAtOnce) {
  EXPECT_TRUE(refuses([] { callbacks::ModelCheckpoint("best.h5"); }, {"best.h5", ".keras"}));
}

}  // namespace
}  // namespace switchyard::tests
