// Files that mean more than their layers' settings say: see fixtures/quirks/generate_quirks.py.
#include <switchyard/datasets.hpp>
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/merging.hpp>

#include "files/json.hpp"
#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

using detail::Config;

std::filesystem::path file(const std::string& name) { return fixture("quirks/" + name); }
Array ids() { return read_npy(file("ids.npy")); }

testing::AssertionResult predicts_for_ids(const Model& model, const std::string& name) {
  return near(model.predict(ids()), read_npy(file(name + ".npy")));
}

void step_towards_zeros(const Model& model) {
  model.train_on_batch(ids(), Array::zeros(model.predict(ids())[0].shape()));
}

Config saved_config(const Model& model) {
  return detail::parse_json(member_of(saved_bytes(model), "config.json"), {});
}

Config& layer_in(Config& root, std::size_t position) {
  return root["config"]["layers"].list()[position];
}

TEST(KerasQuirks, HoldAfterLoadingSavingAndCloning) {
  for (const char* name : {"masks2.keras", "options2.h5", "masks3.keras", "channels_first.keras",
                           "options3.keras", "half.keras", "cudnn.h5", "keras1.h5", "theano.h5"}) {
    SCOPED_TRACE(name);
    const Model model = load_model(file(name));
    EXPECT_TRUE(predicts_for_ids(model, name));
    EXPECT_TRUE(predicts_for_ids(reloaded(model), name));
    const Model clone = clone_model(model);
    clone.load_weights(file(name));
    EXPECT_TRUE(predicts_for_ids(clone, name));
    EXPECT_TRUE(predicts_for_ids(Sequential({Input({6}), model}), name));
  }
}

TEST(KerasQuirks, HoldInTraining) {
  for (const std::string name : {"options2.h5", "options3.keras", "shared3.keras"}) {
    for (const Model& model : {load_model(file(name)), reloaded(load_model(file(name)))}) {
      step_towards_zeros(model);
      EXPECT_TRUE(predicts_for_ids(model, name + ".trained")) << name;
    }
  }
}

TEST(KerasQuirks, KeepAFileFromKeras3OnlyWhereTheyMatter) {
  EXPECT_EQ(saved_config(load_model(file("masks2.keras"))).at("module"), "switchyard");
  for (const char* name :
       {"keras/branching2.h5", "keras/sequence2.h5", "quirks/channels_first.keras"})
    EXPECT_NE(saved_config(load_model(fixture(name))).at("module"), "switchyard") << name;
}

Model masked_blocks() {
  const Tensor input = Input({6});
  Tensor x = Embedding(6, 2, {.mask_zero = true})(input);
  for (int i = 0; i < 2; ++i) x = Add()(x, MultiHeadAttention(1, 2)(x, x));
  return {input, x};
}

TEST(KerasQuirks, AreNotReadIntoOurOwnFiles) {
  const Model model = masked_blocks();
  EXPECT_TRUE(near(reloaded(model).predict(ids()), model.predict(ids()), 0));
}

TEST(FilesForKeras, AreNamedAfterWhatItLacks) {
  const Tensor x = Input({6}), route = row_index();
  EXPECT_EQ(saved_config({{x, route}, SwitchCase({Dense(1), Dense(1)})(route, x)}).at("class_name"),
            "SwitchCase");
  EXPECT_EQ(saved_config({x, ops::cond(
                                 ops::sum(x) > 0, [&] { return x; }, [&] { return -x; })})
                .at("class_name"),
            "switch_case");
  EXPECT_EQ(saved_config(masked_blocks()).at("class_name"),
            "a mask that outlasts MultiHeadAttention");
}

TEST(FilesForKeras, LeaveItTheNamesOfItsMaskOps) {
  const Tensor input = Input({6});
  const Tensor words = Embedding(6, 2, {.mask_zero = true})(input);
  const Model model(input, Concatenate({.name = "concatenate"})(words, words));
  Config config = saved_config(model);
  EXPECT_NE(layer_in(config, 2).at("config").at("name"), "concatenate");
  EXPECT_EQ(reloaded(model).layers().back().name(), "concatenate");
}

TEST(SeveralFiles, JsonTakesWeightsFromOneFileOrFromShards) {
  for (const auto& [name, weights] :
       {std::pair("pair2", "pair2.h5"), {"pair3", "pair3.weights.json"}}) {
    const Model model = model_from_json(read_text(file(name + std::string(".json"))));
    EXPECT_GT(largest_magnitude(model.get_weights()[0]), 0);
    model.load_weights(file(weights));
    EXPECT_TRUE(predicts_for_ids(model, name));
  }
  const std::string json = read_text(file("pair3.json"));
  EXPECT_TRUE(refuses([] { model_from_json("[]"); }, {"no model"}));
  EXPECT_TRUE(refuses([] { load_model(file("pair3.json")); }, {"model_from_json"}));
  Config huge = detail::parse_json(json, {});
  layer_in(huge, 1)["config"]["units"] = 1 << 30;
  EXPECT_TRUE(refuses([&] { model_from_json(detail::to_json(huge)); }, {"kernel"}));

  const TemporaryFolder folder;
  write_text(folder / "a.weights.json", R"({"weight_map": {"/vars": ["../a.weights.h5"]}})");
  EXPECT_TRUE(refuses([&] { model_from_json(json).load_weights(folder / "a.weights.json"); },
                      {"beside it"}));
}

TEST(SeveralFiles, AnArchiveMayBeUnzippedOrZippedAgain) {
  EXPECT_TRUE(predicts_for_ids(load_model(file("rezipped.keras")), "half.keras"));
  const TemporaryFolder folder;
  EXPECT_TRUE(refuses([&] { load_model(folder / ""); }, {"config.json"}));
  for (const char* member : {"metadata.json", "config.json", "model.weights.h5"})
    write_text(folder / member, member_of(read_text(file("half.keras")), member));
  const Model model = load_model(folder / "");
  EXPECT_TRUE(predicts_for_ids(model, "half.keras"));
  const Model clone = clone_model(model);
  clone.load_weights(folder / "");
  EXPECT_TRUE(predicts_for_ids(clone, "half.keras"));
}

TEST(LackingParts, StopOnlyTrainingIfOnlyThatNeedsThem) {
  const std::string bytes = edited(read_text(file("options3.keras")), [](Config& root) {
    Config& settings = layer_in(root, 3)["config"];
    settings["kernel_initializer"] = detail::keras_object("mine", "Wavy", {});
    settings["kernel_regularizer"] = detail::keras_object("mine", "Smooth", {});
  });
  for (const Model& model : {from_bytes(bytes), reloaded(from_bytes(bytes))}) {
    EXPECT_TRUE(predicts_for_ids(model, "options3.keras"));
    model.compile({.loss = "mse"});
    EXPECT_TRUE(refuses([&] { step_towards_zeros(model); }, {"kernel_regularizer", "Smooth"}));
  }
  Model model;
  EXPECT_NE(logged([&] { model = from_bytes(bytes, {.compile = false}); }).find("Smooth"),
            std::string::npos);
  model.compile({.optimizer = "sgd", .loss = "mse"});
  step_towards_zeros(model);
  EXPECT_TRUE(predicts_for_ids(model, "options3.keras.trained"));
}

TEST(LackingParts, AreAllListed) {
  const std::string bytes = edited(read_text(file("masks3.keras")), [](Config& root) {
    for (Config& entry : root["config"]["layers"].list()) {
      if (entry.at("class_name") == "Flatten") entry["class_name"] = "Fold";
      if (entry.at("class_name") == "Subtract") entry["class_name"] = "Kron";
      if (entry.at("class_name") == "Dense") entry["config"]["lora_rank"] = 4;
    }
  });
  EXPECT_TRUE(refuses([&] { from_bytes(bytes); }, {"3 parts", "Fold", "Kron", "lora_rank"}));
}

TEST(KerasQuirks, AllowMoreNoiseThanWeDo) {
  const auto with_layer = [](const char* class_name, const char* key, double value) {
    Config root = detail::parse_json(read_text(file("pair3.json")), {});
    root["config"]["layers"].list().resize(2);
    layer_in(root, 1) =
        detail::keras_object("keras.layers", class_name, Config::Dict{{key, value}});
    return model_from_json(detail::to_json(root));
  };
  EXPECT_TRUE(near(reloaded(with_layer("GaussianNoise", "stddev", 2)).predict(ids()), ids(), 0));
  const Model dropping = with_layer("Dropout", "rate", 1);
  EXPECT_TRUE(near(dropping.predict(ids()), ids(), 0));
  const Sequential model({Input({6}), Dense(6), dropping});
  model.compile({.loss = "mse"});
  EXPECT_EQ(model.train_on_batch(ids(), Array::zeros(ids().shape())).at("loss"), 0);
}

}  // namespace
}  // namespace switchyard::tests
