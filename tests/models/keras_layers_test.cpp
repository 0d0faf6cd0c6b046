// Layers and ops against values from Keras: see fixtures/layers/generate.py.
#include <switchyard/datasets.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

Model model_named(const std::string& name) {
  return load_model(fixture("layers/" + name + ".keras"));
}
Array values_named(const std::string& name) { return read_npy(fixture("layers/" + name + ".npy")); }

Array input_for(const Model& model) {
  return wave(detail::Dims(model.inputs()[0].shape()).without(0).with_inserted(0, 3).to_shape());
}

TEST(KerasLayers, PredictAndLearnAsInKerasAlsoAfterSaving) {
  for (const std::string name :
       {"transformer", "cells", "volumes", "images", "augmented", "array_ops", "scattered"}) {
    SCOPED_TRACE(name);
    const Array want = values_named(name);
    EXPECT_NO_THROW(for (const Model& model
                         : {model_named(name), reloaded(model_named(name))}) {
      const Array x = input_for(model);
      EXPECT_TRUE(near(model.predict(x), want));
      model.train_on_batch(x, wave(want.shape()));
      EXPECT_TRUE(near(model.predict(x), values_named(name + ".trained")));
    });
  }
}

TEST(KerasLayers, OtherRandomImageLayersPredictButRefuseToTrain) {
  const Model model = reloaded(model_named("prediction_only"));
  const Array want = values_named("prediction_only");
  EXPECT_TRUE(near(model.predict(input_for(model)), want));
  const Sequential learning({Input({3, 3, 3}), Layer(model), Dense(1)});
  learning.compile({.loss = "mse"});
  EXPECT_TRUE(refuses(
      [&] {
        learning.train_on_batch(input_for(model), wave({3, 1}));
      },
      {"is supported in prediction, but not in training"}));
}

}  // namespace
}  // namespace switchyard::tests
