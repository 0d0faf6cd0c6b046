#include <switchyard/callbacks.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

// Saves after the given step, as a job that is then killed would have.
class SaveAt : public Callback {
 public:
  explicit SaveAt(std::int64_t step) : step_(step) {}
  void on_train_batch_end(const Model& model, std::int64_t /*batch*/,
                          const Logs& /*logs*/) override {
    if (model.optimizer().iterations() == step_) bytes = saved_bytes(model);
  }
  std::string bytes;

 private:
  std::int64_t step_;
};

class Resuming : public testing::Test {
 protected:
  static Model network() {
    set_random_seed(3);
    const Sequential model(
        {Input({2}), Dense(4, "tanh"), Dropout(0.3), BatchNormalization(), Dense(1)});
    model.compile({.optimizer = "adam", .loss = "mse"});
    return model;
  }
  // Three epochs of three batches.
  History fit(const Model& model, bool from_source, FitOptions options) const {
    options.batch_size = 4;
    options.epochs = 3;
    options.verbose = 0;
    options.callbacks.push_back(
        callbacks::LearningRateScheduler([](int /*epoch*/, double rate) { return rate / 2; }));
    if (!from_source) return model.fit(x, y, options);
    const BatchSource source = [&](int epoch, std::int64_t i) -> std::optional<Batch> {
      if (i == 3) return std::nullopt;
      return Batch{x.rows(epoch + i, epoch + i + 4), y.rows(epoch + i, epoch + i + 4)};
    };
    return model.fit(source, options);
  }

  Array x = noise({11, 2});
  Array y = noise({11, 1}, 2);
};

TEST_F(Resuming, AfterAnyStepGivesTheBitsOfAnUnbrokenRun) {
  for (const bool from_source : {false, true}) {
    for (int step = 1; step <= 9; ++step) {
      const auto saver = std::make_shared<SaveAt>(step);
      const Model unbroken = network();
      fit(unbroken, from_source, {.callbacks = {saver}});
      const Model resumed = from_bytes(saver->bytes);
      History history = fit(resumed, from_source, {.resume = true});
      EXPECT_EQ(snapshot(resumed), snapshot(unbroken)) << step;
      EXPECT_EQ(resumed.optimizer().iterations(), 9) << step;
      EXPECT_EQ(std::ssize(history["loss"]), 3 - step / 3) << step;
    }
  }
}

TEST_F(Resuming, StartsANewModelAtTheBeginningAndOnlyIfAsked) {
  const Model model = network();
  EXPECT_EQ(fit(model, false, {.resume = true}).at("loss").size(), 3U);
  EXPECT_TRUE(fit(model, false, {.resume = true}).empty());
  EXPECT_EQ(fit(model, false, {}).at("loss").size(), 3U);
}

TEST_F(Resuming, RefusesWhatContradictsTheBookmark) {
  const auto saver = std::make_shared<SaveAt>(4);
  fit(network(), false, {.callbacks = {saver}});
  const Model model = from_bytes(saver->bytes);
  EXPECT_TRUE(refuses([&] { model.fit(x, y, {.batch_size = 5, .epochs = 3, .resume = true}); },
                      {"epoch 2", "batch size of 4"}));
  EXPECT_TRUE(refuses(
      [&] {
        model.fit(x.rows(0, 8), y.rows(0, 8), {.batch_size = 4, .epochs = 3, .resume = true});
      },
      {"same data"}));
  EXPECT_TRUE(
      refuses([&] { fit(model, false, {.initial_epoch = 1, .resume = true}); }, {"not both"}));
}

TEST_F(Resuming, AnotherSeedGivesAnotherRun) {
  const std::string bytes = saved_bytes(network());
  const auto trained = [&](std::uint64_t seed) {
    const Model model = from_bytes(bytes);
    model.set_random_seed(seed);
    fit(model, false, {});
    return snapshot(model);
  };
  EXPECT_EQ(trained(1), trained(1));
  EXPECT_NE(trained(1), trained(2));
  const Model model = network();
  const auto drawn = [&] {
    model.set_random_seed(1);
    return values_of(model.predict(x, {.training = true}));
  };
  EXPECT_EQ(drawn(), drawn());
}

}  // namespace
}  // namespace switchyard::tests
