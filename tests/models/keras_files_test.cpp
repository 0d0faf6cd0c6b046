// Files that Keras wrote: see fixtures/keras/generate.py.
#include <switchyard/datasets.hpp>

#include "files/hdf5.hpp"
#include "io/files.hpp"
#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

std::filesystem::path keras_file(const std::string& name) { return fixture("keras/" + name); }

Array input_for(const Model& model) {
  const Shape declared = model.inputs()[0].shape();
  Shape shape{4};
  for (int axis = 1; axis < declared.rank(); ++axis) shape.push_back(declared[axis]);
  return wave(shape);
}

testing::AssertionResult predicts(const Model& model, const std::string& name) {
  return near(model.predict(input_for(model)), read_npy(keras_file(name + ".npy")));
}

TEST(KerasFiles, PredictAsKerasDoesAndSurviveSaving) {
  for (const char* name :
       {"branching3.keras", "branching3.h5", "branching2.keras", "branching2.h5", "sequence3.keras",
        "sequence3.h5", "sequence2.keras", "sequence2.h5", "functions2.h5", "ops.keras"}) {
    SCOPED_TRACE(name);
    const Model model = load_model(keras_file(name));
    EXPECT_TRUE(predicts(model, name));
    EXPECT_TRUE(predicts(reloaded(model), name));
    const Model clone = clone_model(model);
    clone.set_weights(model.get_weights());
    EXPECT_TRUE(predicts(clone, name));
  }
}

TEST(KerasFiles, ResumeFromTheOptimizersState) {
  for (const std::string name : {"branching3.keras", "branching2.keras", "branching3.h5",
                                 "branching2.h5", "functions2.h5"}) {
    const Model model = load_model(keras_file(name));
    EXPECT_EQ(model.train_on_batch(input_for(model), wave({4, 2})).size(), 2U) << name;
    EXPECT_TRUE(predicts(model, name + ".trained")) << name;
  }
}

TEST(KerasFiles, AnOptimizerStateThatDoesNotFitIsDroppedWithAWarning) {
  const std::string bytes = edited(read_text(keras_file("branching3.keras")), [](auto& root) {
    root["config"]["layers"].list().back()["config"]["trainable"] = false;
  });
  Model model;
  EXPECT_NE(logged([&] { model = from_bytes(bytes); }).find("starts afresh"), std::string::npos);
  EXPECT_TRUE(predicts(model, "branching3.keras"));
  EXPECT_EQ(model.optimizer().iterations(), 0);
}

TEST(KerasFiles, WeightsAreFoundUnderTheirOlderFolderNames) {
  const TemporaryFolder folder;
  for (const std::string path :
       {"_layer_checkpoint_dependencies/sequential/_layer_checkpoint_dependencies/dense",
        R"(layers\sequential\layers\dense)"}) {
    detail::Hdf5Writer file;
    file.write(path + "/vars/0", floats({7}, {1, 1}));
    detail::write_file(folder / "old.weights.h5", *file.finish());
    const Sequential model({Input({1}), Layer(Sequential({Dense(1, {.use_bias = false})}))});
    model.load_weights(folder / "old.weights.h5");
    EXPECT_EQ(snapshot(model), std::vector{7.0}) << path;
  }
}

TEST(KerasFiles, GiveTheirWeightsToAModelDefinedHere) {
  for (const char* name : {"branching3.keras", "branching2.keras", "branching2.h5"}) {
    const Model model = load_model(keras_file("branching3.h5"));
    model.load_weights(keras_file(name));
    EXPECT_TRUE(predicts(model, name)) << name;
  }
}

TEST(KerasFiles, ParallelLayersKeepTheirWeightsWhenAnOpBecomesSeveral) {
  const TemporaryFolder folder;
  const Model model = load_model(keras_file("uneven.keras"));
  model.save(folder / "a.keras");
  model.save_weights(folder / "a.weights.h5");
  for (const auto& path :
       {keras_file("uneven.keras"), folder / "a.keras", folder / "a.weights.h5"}) {
    model.load_weights(path);
    EXPECT_TRUE(predicts(model, "uneven.keras")) << path;
  }
}

class GainAndOffset : public LayerImpl {
 public:
  void build(const std::vector<Shape>& shapes) override {
    offset_ = add_weight({.shape = {shapes[0][-1]}, .trainable = false});
    gain_ = add_weight({.shape = {shapes[0][-1]}});
  }
  Tensors call(const Tensors& inputs) override { return {inputs[0] * gain_ + offset_}; }

 private:
  Variable offset_, gain_;
};

TEST(KerasFiles, PythonCodeNeedsAStandIn) {
  LoadOptions options;
  const auto load = [&] { return load_model(keras_file("python_code.keras"), options); };
  EXPECT_TRUE(refuses(load, {"Lambda", "doubling", "custom_layers"}));
  options.custom_layers["doubling"] = [](const std::string& config) {
    EXPECT_NE(config.find(R"("name":"doubling")"), std::string::npos);
    return Lambda([](const Tensor& x) { return 2 * x; });
  };
  EXPECT_TRUE(refuses(load, {"Gain", "custom Python class"}));
  options.custom_layers["Gain"] = [](const std::string&) { return make_layer<GainAndOffset>(); };
  EXPECT_TRUE(predicts(load(), "python_code.keras"));
  EXPECT_TRUE(predicts(reloaded(load()), "python_code.keras"));
}

TEST(KerasFiles, AnUnknownOptimizerStopsOnlyTraining) {
  const Model model = from_bytes(edited(read_text(keras_file("nadam.keras")), [](auto& root) {
    root["compile_config"]["optimizer"]["class_name"] = "Adafactor";
  }));
  EXPECT_TRUE(predicts(model, "nadam.keras"));
  EXPECT_GT(model.test_on_batch(wave({4, 3}), wave({4, 2})).at("loss"), 0);
  EXPECT_TRUE(refuses([&] { model.fit(wave({4, 3}), wave({4, 2})); }, {"Adafactor", "compile"}));
}

TEST(KerasFiles, UnknownLayersOptionsAndOpsAreNamed) {
  const std::string bytes = read_text(keras_file("branching3.keras"));
  const auto expect_refusal = [&](const char* class_name, const auto& edit, const char* word) {
    const std::string changed = edited(bytes, [&](detail::Config& root) {
      for (detail::Config& entry : root["config"]["layers"].list()) {
        if (entry.at("class_name") == class_name) edit(entry);
      }
    });
    EXPECT_TRUE(refuses([&] { from_bytes(changed); }, {word}));
  };
  expect_refusal(
      "Dense", [](auto& entry) { entry["class_name"] = "Conv9D"; }, "Conv9D");
  expect_refusal(
      "Dense", [](auto& entry) { entry["config"]["lora_rank"] = 4; }, "lora_rank");
  expect_refusal(
      "Dense", [](auto& entry) { entry["module"] = "mine"; }, "custom Python class");
  expect_refusal(
      "Multiply", [](auto& entry) { entry["class_name"] = "Kron"; }, "Kron");
  expect_refusal(
      "Multiply", [](auto& entry) { entry["config"]["out"] = 1; }, "option out");
  expect_refusal(
      "Dense", [](auto& entry) { entry["inbound_nodes"].list()[0]["kwargs"]["extra"] = 1; },
      "extra");
}

}  // namespace
}  // namespace switchyard::tests
