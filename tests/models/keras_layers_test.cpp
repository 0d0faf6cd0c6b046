// Layers and ops against values from Keras: see fixtures/layers/generate_layers.py.
#include <switchyard/datasets.hpp>
#include <switchyard/layers/categories.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

Model model_named(const std::string& name) {
  return load_model(fixture("layers/" + name + ".keras"));
}
Array values_named(const std::string& name) { return read_npy(fixture("layers/" + name + ".npy")); }

Array three_rows_for(const Model& model) {
  return wave(detail::Dims(model.inputs()[0].shape()).without(0).with_inserted(0, 3).to_shape());
}

TEST(KerasLayers, PredictAndLearnAsInKerasAlsoAfterSaving) {
  for (const std::string name : {"transformer", "cells", "volumes", "images", "augmented",
                                 "array_ops", "scattered", "spectral"}) {
    SCOPED_TRACE(name);
    const Array want = values_named(name);
    EXPECT_NO_THROW(for (const Model& model
                         : {model_named(name), reloaded(model_named(name))}) {
      const Array x = three_rows_for(model);
      EXPECT_TRUE(near(model.predict(x), want));
      model.train_on_batch(x, wave(want.shape()));
      EXPECT_TRUE(near(model.predict(x), values_named(name + ".trained")));
    });
  }
}

TEST(KerasLayers, OtherRandomImageLayersPredictButRefuseToTrain) {
  const Model model = reloaded(model_named("prediction_only"));
  const Array want = values_named("prediction_only");
  EXPECT_TRUE(near(model.predict(three_rows_for(model)), want));
  const Sequential learning({Input({3, 3, 3}), Layer(model), Dense(1)});
  learning.compile({.loss = "mse"});
  EXPECT_TRUE(refuses(
      [&] {
        learning.train_on_batch(three_rows_for(model), wave({3, 1}));
      },
      {"is supported in prediction, but not in training"}));
}

std::vector<Array> categories() {
  std::vector<Array> inputs;
  for (const std::string number : {"0", "1", "2", "3"})
    inputs.push_back(values_named("categories.x" + number));
  return inputs;
}

TEST(KerasLayers, TextsAndCategoriesAreEncodedAsInKerasAlsoAfterSaving) {
  for (const Model& model : {model_named("categories"), reloaded(model_named("categories"))})
    EXPECT_TRUE(near(model.predict(categories()), values_named("categories")));
}

TEST(KerasLayers, AdaptFindsWhatKerasFinds) {
  const Model keras = model_named("categories");
  const auto expect_alike = [&](const auto& ours, const std::string& name, int input) {
    const Array data = categories()[input];
    ours.adapt(data);
    const Tensor x = keras.inputs()[input];
    const Outputs both = Model(x, {ours(x), keras.get_layer(name)(x)}).predict(data);
    EXPECT_TRUE(near(both[0], both[1])) << name;
  };
  expect_alike(TextVectorization({.max_tokens = 7, .output_sequence_length = 9}), "ids", 0);
  expect_alike(TextVectorization({.ngrams = {1, 2}, .output_mode = "tf_idf"}), "weighed", 0);
  expect_alike(StringLookup({.max_tokens = 4}), "commonest", 1);
  expect_alike(IntegerLookup({.mask_token = 0}), "integers", 2);
  expect_alike(Discretization({.num_bins = 4}), "quartiles", 3);
}

TEST(KerasLayers, AMissingOrShortVocabularyIsRefused) {
  const std::string archive = read_text(fixture("layers/categories.keras"));
  const TemporaryFolder folder;
  for (const char* member : {"metadata.json", "config.json", "model.weights.h5"})
    write_text(folder / member, member_of(archive, member));
  std::filesystem::create_directories(folder / "assets/layers/string_lookup");
  const char* name = "assets/layers/string_lookup/vocabulary.txt";
  write_text(folder / name, "[UNK]\nred");
  EXPECT_TRUE(refuses([&] { load_model(folder / ""); }, {name, "a line for each of 4 tokens"}));
  EXPECT_TRUE(refuses([&] { model_from_json(member_of(archive, "config.json")); },
                      {"its vocabulary is not in the file"}));
}

}  // namespace
}  // namespace switchyard::tests
