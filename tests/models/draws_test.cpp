// Draws never repeat by accident, and a seeded program repeats itself.
#include <set>
#include <switchyard/callbacks.hpp>
#include <switchyard/saving.hpp>
#include <thread>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

Model noisy(std::optional<std::int64_t> seed = {}) {
  const Tensor x = Input({1});
  const Model model(x, Dense(1)(x) + ops::random_normal({ops::shape(x)[0], 1}, float32, seed));
  model.compile({.optimizer = "sgd", .loss = "mse"});
  return model;
}

float draw(Predictor& predictor) {
  predictor.run();
  return predictor.output<float>(0)[0];
}

// An op with a seed of its own ignores the model's.
std::vector<Model> noisy_models() { return {noisy(), noisy(3)}; }

TEST(Draws, DifferBetweenTheBatchesOfEvaluateAndOfValidation) {
  const Array zeros = Array::zeros({4000, 1});
  for (const Model& model : noisy_models()) {
    model.set_trainable(false);
    for (const int seed : {1, 2, 3}) {
      model.set_random_seed(seed);
      EXPECT_NEAR(model.evaluate(zeros, zeros, {.batch_size = 1, .verbose = 0}).at("loss"), 1,
                  0.08);
    }
    History history;
    logged([&] {
      history = model.fit(zeros, zeros, {.batch_size = 1, .verbose = 0, .validation_split = 0.999});
    });
    EXPECT_NEAR(history.at("val_loss")[0], 1, 0.08);
  }
}

TEST(Draws, DifferBetweenCallsOfTestOnBatchUntilTheSeedIsSetAgain) {
  const Array zero = Array::zeros({1, 1});
  for (const Model& model : noisy_models()) {
    const auto losses = [&] {
      model.set_random_seed(4);
      std::set<double> seen;
      for (int i = 0; i < 5; ++i) seen.insert(model.test_on_batch(zero, zero).at("loss"));
      return seen;
    };
    EXPECT_EQ(losses().size(), 5U);
    EXPECT_EQ(losses(), losses());
  }
}

TEST(Draws, OfTrainingDoNotDependOnEvaluatingOrServing) {
  const Array x = noise({6, 1});
  const auto trained = [&](bool meddles) {
    set_random_seed(7);
    const Model model = noisy();
    for (int round = 0; round < 2; ++round) {
      if (meddles) {
        model.evaluate(x, x, {.batch_size = 2, .verbose = 0});
        Predictor predictor = model.predictor();
        draw(predictor);
      }
      model.optimizer().apply(model.gradients(x, x));
      model.fit(x, x, {.batch_size = 2, .verbose = 0});
    }
    return std::pair(snapshot(model), snapshot(noisy()));
  };
  EXPECT_EQ(trained(true), trained(false));
}

TEST(Draws, OfValidationResumeAsInAnUnbrokenRun) {
  const Array x = noise({8, 1});
  const auto last_loss = [&](const Model& model, int epochs) {
    const FitOptions options{
        .batch_size = 2, .epochs = epochs, .verbose = 0, .validation_split = 0.5, .resume = true};
    return model.fit(x, x, options).at("val_loss").back();
  };
  const TemporaryFolder folder;
  const Model model = noisy();
  last_loss(model, 1);
  model.save(folder / "model.keras");
  EXPECT_EQ(last_loss(load_model(folder / "model.keras"), 2), last_loss(model, 2));
}

TEST(Draws, DifferBetweenPredictorsAndTheirCopies) {
  const TemporaryFolder folder;
  for (const Model& model : noisy_models()) {
    model.save(folder / "model.keras");
    std::set<float> draws;
    for (const Model& source :
         {model, model, load_model(folder / "model.keras"), load_model(folder / "model.keras")}) {
      Predictor first = source.predictor(), copy = first, sibling = first, grandchild = copy;
      for (Predictor* predictor : {&first, &copy, &sibling, &grandchild})
        draws.insert({draw(*predictor), draw(*predictor)});
    }
    EXPECT_EQ(draws.size(), 32U);
  }
}

TEST(Draws, OfCopiesFromManyThreadsDifferAndRepeatWithTheSeed) {
  const auto draws = [] {
    set_random_seed(9);
    const Predictor original = noisy().predictor();
    std::array<float, 8> values{};
    std::vector<std::jthread> threads;
    for (float& value : values) {
      threads.emplace_back([&] {
        Predictor copy = original;
        value = draw(copy);
      });
    }
    threads.clear();
    return std::set(values.begin(), values.end());
  };
  EXPECT_EQ(draws().size(), 8U);
  EXPECT_EQ(draws(), draws());
}

TEST(Draws, OfPredictorsGivenOneSeedAreAlike) {
  Predictor first = noisy().predictor(), second = noisy().predictor(), third = first;
  draw(first);
  first.set_random_seed(5);
  second.set_random_seed(5);
  third.set_random_seed(6);
  std::set<float> seen;
  for (int run = 0; run < 3; ++run) {
    const float value = draw(first);
    EXPECT_EQ(draw(second), value);
    seen.insert({value, draw(third)});
  }
  EXPECT_EQ(seen.size(), 6U);
}

}  // namespace
}  // namespace switchyard::tests
