// Each fixture stands for files that users have, and is never written again. A later version of the
// format gets one of its own, from SWITCHYARD_NEW_FIXTURE=path.
#include <cstdlib>
#include <switchyard/datasets.hpp>
#include <switchyard/layers/preprocessing.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

void expect_predictions_before_and_after_a_step(const Model& model, const Feed& x,
                                                const std::string& name) {
  EXPECT_TRUE(near(model.predict(x), read_npy(fixture(name + ".npy"))));
  model.train_on_batch(x, wave({6, 2}));
  EXPECT_TRUE(near(model.predict(x), read_npy(fixture(name + ".trained.npy"))));
}

TEST(Format, ReadsVersionOne) {
  const Feed x{wave({6, 4}), ints({0, 1, 2, 1, 0, 7})};
  const Model model = load_model(fixture("format1.keras"));
  expect_predictions_before_and_after_a_step(model, x, "format1.keras");
  EXPECT_EQ(model.metadata().at("classes"), (std::vector<std::string>{"cat", "caf\xE9"}));
  EXPECT_EQ(
      model.fit(x, wave({6, 2}), {.epochs = 4, .verbose = 0, .resume = true}).at("loss").size(),
      1U);
}

// The first release trained this model for two epochs on the data below, saved it, and reached the
// weights in the .npy file after three more. It has Dropout before, inside and after two per-row
// conditionals, one Dropout that only one branch uses, GaussianNoise, an LSTM with both dropouts,
// and two MixtureOfExperts with top_k = 2 and random experts: one of rows, one of masked tokens.
TEST(Format, VersionOneResumesWithTheSameDraws) {
  std::vector<int> routes, ids;
  for (int i = 0; i < 24; ++i) routes.push_back(i % 3);
  for (int i = 0; i < 72; ++i) ids.push_back(i % 3 == 0 ? 1 + i % 4 : i % 5);
  const Feed x{wave({24, 4}), ints(routes), ints(ids, {24, 3})};
  const Array reached = read_npy(fixture("format1-draws.keras.weights.npy"));
  for (const bool is_saved_again : {false, true}) {
    Model model = load_model(fixture("format1-draws.keras"));
    if (is_saved_again) model = reloaded(model);
    model.fit(x, wave({24, 2}), {.batch_size = 12, .epochs = 5, .verbose = 0, .resume = true});
    EXPECT_TRUE(near(Array::from(snapshot(model), reached.shape()), reached)) << is_saved_again;
  }
}

// The first release saved this model untrained, and reached the weights in the .npy file after two
// steps. One of its conditionals holds a Dropout, and only one branch of the next uses its result.
TEST(Format, VersionOneKeepsTheDrawsOfAConditionalThatCouldMove) {
  const Array reached = read_npy(fixture("format1-chained.keras.weights.npy"));
  for (const bool is_saved_again : {false, true}) {
    Model model = load_model(fixture("format1-chained.keras"));
    if (is_saved_again) model = reloaded(model);
    for (int step = 0; step < 2; ++step)
      model.train_on_batch({wave({8, 4}), ints({0, 1, 2, 3, 3, 2, 1, 3})}, wave({8, 4}));
    EXPECT_TRUE(near(model.get_weights()[0], reached)) << is_saved_again;
  }
}

// A constant in a graph, in a branch, in a recorded layer and among a layer's settings.
Model version_two_model() {
  const Tensor x = Input({4}), id = row_index();
  const auto table = [] { return ops::constant(wave({20, 4})); };
  const Tensor looked_up = x + ops::take(table(), id, 0);
  const Tensor wide = ops::cond(
      id > 1,
      [&] {
        return ops::matmul(looked_up, ops::constant(wave({4, 70})));
      },
      [&] { return Dense(70)(x); });
  const Tensor scaled = Rescaling(wave({70}))(Lambda([&](const Tensor& t) {
    return t * ops::take(ops::constant(labels({66, 70}, 2).astype(boolean)), 65, 0);
  })(wide));
  const auto expert = [] { return Layer(Sequential({Dropout(0.3), Dense(2)})); };
  const Model model({x, id},
                    MixtureOfExperts({expert(), expert(), expert()}, {.top_k = 2})(scaled));
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.05}), .loss = "mse"});
  return model;
}

TEST(Format, ReadsVersionTwo) {
  const Feed x{wave({6, 4}), ints({0, 1, 2, 1, 19, 7})};
  if (const char* path = std::getenv("SWITCHYARD_NEW_FIXTURE")) {
    const Model model = version_two_model();
    model.train_on_batch(x, wave({6, 2}));
    model.save(path);
    write_npy(std::string(path) + ".npy", model.predict(x));
    model.train_on_batch(x, wave({6, 2}));
    write_npy(std::string(path) + ".trained.npy", model.predict(x));
  }
  const std::string bytes = read_text(fixture("format2.keras"));
  EXPECT_EQ(stored_constants(bytes), 4U);
  expect_predictions_before_and_after_a_step(from_bytes(bytes), x, "format2.keras");
}

TEST(Format, RefusesANewerVersion) {
  const std::string bytes = edited(
      saved_bytes(version_two_model()),
      [](auto& extra) {
        EXPECT_EQ(extra.at("format_version").integer(), 2);
        extra["format_version"] = 3;
      },
      "switchyard.json");
  EXPECT_TRUE(refuses([&] { from_bytes(bytes); }, {"format version 3", "newer"}));
}

}  // namespace
}  // namespace switchyard::tests
