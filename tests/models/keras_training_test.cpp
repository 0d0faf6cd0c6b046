// Losses, metrics and optimizers, against real Keras: see fixtures/training/generate_training.py.
#include "files/keras_training.hpp"

#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/reshaping.hpp>

#include "files/json.hpp"
#include "files/values.hpp"
#include "models/saved_files.hpp"
#include "scores/codecs.hpp"

namespace switchyard::tests {
namespace {

using detail::Config;
using detail::read_as;
using detail::written;

const Config::Dict& cases(const char* group) {
  static const Config all = detail::parse_json(read_text(fixture("training/cases.json")), {});
  return all.at(group).dict();
}

Array array_named(const Config& name) { return read_as<Array>(cases("arrays").at(name.text())); }

std::string training_fixture(const std::string& name) {
  return read_text(fixture("training/" + name));
}

std::vector<std::int64_t> row_shape(const Array& array) {
  const detail::Dims shape(array.shape());
  return {shape.begin() + 1, shape.end()};
}

// Each case as Keras saved it and as we save that, and as it is written in C++ if it is.
template <class T, class Check>
void for_each_case(const char* group, const std::map<std::string, T>& own, const Check& check) {
  for (const auto& [name, value] : own) ASSERT_TRUE(cases(group).contains(name)) << name;
  for (const auto& [name, expected] : cases(group)) {
    SCOPED_TRACE(name);
    const T loaded = read_as<T>(expected.at("object"));
    check(loaded, expected);
    check(read_as<T>(written(loaded)), expected);
    if (own.contains(name)) check(own.at(name), expected);
  }
}

TEST(KerasTraining, LossesAndTheirGradients) {
  using namespace losses;
  const std::map<std::string, Loss> own{
      {"binary_focal", "binary_focal_crossentropy"},
      {"binary_focal_logits", BinaryFocalCrossentropy({true, 0.3, 1.5, true, 0.1})},
      {"categorical_focal", CategoricalFocalCrossentropy()},
      {"categorical_focal_logits", CategoricalFocalCrossentropy({{0.2, 0.5, 1}, 3, true, 0.1})},
      {"dice", "dice"},
      {"dice_rows", Dice({.axis = {1, 2}})},
      {"tversky", Tversky({0.2, 0.9})},
      {"tversky_rows", Tversky({0.7, 0.3, "sum", {-1}})},
      {"ctc", CTC()}};
  for_each_case("losses", own, [](const Loss& loss, const Config& expected) {
    const Array y_true = array_named(expected.at("y_true"));
    const Array y_pred = array_named(expected.at("y_pred"));
    // The predictions are the rows of a table, so that they get a gradient.
    const std::int64_t width = y_pred.size() / 6;
    const Tensor id = Input({.shape = {}, .dtype = int32});
    const Model model(id, Reshape(row_shape(y_pred))(Embedding(6, width)(id)));
    model.set_weights({y_pred.reshape({6, width})});
    model.compile({.loss = loss});
    const Array ids = ints({0, 1, 2, 3, 4, 5});
    EXPECT_TRUE(near(model.test_on_batch(ids, y_true).at("loss"), expected.at("plain").real()));
    const Gradients found = model.gradients(ids, y_true, array_named("weights"));
    EXPECT_TRUE(near(found.logs().at("loss"), expected.at("weighted").real()));
    EXPECT_TRUE(near_gradient(found.at(model.weights()[0]).reshape(y_pred.shape()),
                              read_as<Array>(expected.at("gradient"))));
  });
}

TEST(KerasTraining, CtcTakesAnyLengthsAndRefusesBadLabels) {
  const Array logits = array_named("step_logits"), spelling = array_named("spelling");
  const double expected = cases("losses").at("ctc").at("plain").real();
  const Tensor x = Input({None, 3}), y = Input({None});
  const Model in_a_model({x, y}, losses::CTC({"none"})(y, x));
  const std::vector<double> rows = values_of(reloaded(in_a_model).predict({logits, spelling})[0]);
  EXPECT_TRUE(near(std::accumulate(rows.begin(), rows.end(), 0.0) / 6, expected));

  const Model model(x, x);
  model.compile({.loss = "ctc"});
  RouteCounts routes;
  const Logs logs = model.evaluate(logits, spelling, {.verbose = 0, .routes = &routes});
  EXPECT_TRUE(near(logs.at("loss"), expected));
  EXPECT_TRUE(routes.empty());
  const auto loss_for = [&](const std::vector<float>& row) {
    return model.test_on_batch(logits.rows(0, 1), floats(row, {1, row.size()})).at("loss");
  };
  EXPECT_EQ(loss_for({1, 1, 1, 2}), INFINITY);  // With their blanks, they need six steps.
  for (const std::vector<float>& bad : {std::vector<float>{1, 3}, {1, -1}, {0, 1}, {1.5}})
    EXPECT_THROW(loss_for(bad), Error);
  EXPECT_TRUE(refuses([&] { model.test_on_batch(logits, logits); }, {"CTC", "(rows, length)"}));
}

TEST(KerasTraining, Metrics) {
  using namespace metrics;
  const std::map<std::string, Metric> own{
      {"true_positives", TruePositives()},
      {"true_negatives", TrueNegatives({0.3})},
      {"false_positives", FalsePositives({0.7})},
      {"false_negatives", FalseNegatives()},
      {"cosine", CosineSimilarity()},
      {"f1", F1Score()},
      {"f1_micro", F1Score({"micro", 0.4})},
      {"f_beta", FBetaScore({"weighted", 2, 0.5})},
      {"r2", "r2_score"},
      {"r2_adjusted", R2Score({"variance_weighted_average", 2})},
      {"iou", IoU(3, {0, 2})},
      {"mean_iou", MeanIoU(5, {.ignore_class = 1})},
      {"mean_iou_scores", MeanIoU(3, {.name = "mean_io_u_1", .sparse_y_pred = false})},
      {"one_hot_iou", OneHotIoU(3, {0, 2})},
      {"one_hot_mean_iou", OneHotMeanIoU(3)},
      {"binary_iou", BinaryIoU({{1}, 0.3})}};
  for_each_case("metrics", own, [](const Metric& metric, const Config& expected) {
    const Array y_pred = array_named(expected.at("y_pred"));
    const Tensor x = Input({y_pred.shape()[1]});
    const Model model(x, x);
    model.compile({.metrics = metric, .weighted_metrics = metric});
    const Logs logs =
        model.evaluate(y_pred, array_named(expected.at("y_true")),
                       {.batch_size = 4, .verbose = 0, .sample_weight = array_named("weights")});
    const std::string name = expected.at("object").at("config").at("name").text();
    EXPECT_TRUE(near(logs.at(name), expected.at("plain").real()));
    EXPECT_TRUE(near(logs.at("weighted_" + name), expected.at("weighted").real()));
  });
}

void expect_steps(const Optimizer& optimizer, const Config& expected, DType dtype = float32) {
  const Variable weight(array_named("start").astype(dtype));
  const Array gradients = array_named("gradients");
  for (int i = 0; i < gradients.shape()[0]; ++i) {
    Gradients step;
    step.set(weight, gradients.rows(i, i + 1).reshape(weight.shape()));
    optimizer.apply(step);
  }
  EXPECT_TRUE(near(weight.value(), read_as<Array>(expected.at("result"))));
}

TEST(KerasTraining, Optimizers) {
  using namespace optimizers;
  const std::map<std::string, Optimizer> own{
      {"adadelta", Adadelta({1, 0.8, 0.01, 0.05})},
      {"adamax", Adamax({0.1, 0.8, 0.9, 0.01, {}, {}, 1.5})},
      {"nadam", Nadam({0.1, 0.8, 0.9, 0.01, 0.1})},
      {"lamb", Lamb({0.1, 0.8, 0.9, 0.01, 0.1, 4})},
      {"lion", Lion({0.1, 0.7, 0.9, 0.2})},
      {"ftrl", Ftrl({0.5, -0.5, 0.2, 1, 0.1, 0.05, 0.3, 0.1})}};
  for_each_case("optimizers", own, [](const Optimizer& optimizer, const Config& expected) {
    const auto fresh = [&] { return read_as<Optimizer>(written(optimizer)); };
    for_each_simd_target([&] { expect_steps(fresh(), expected); });
    on_reference_path([&] { expect_steps(fresh(), expected); });
    expect_steps(optimizer, expected, float64);
  });
}

TEST(KerasTraining, TheOlderOptimizersOfKeras2KeepTheirWaysWhenSaved) {
  for (const auto& [name, expected] : cases("legacy_optimizers")) {
    SCOPED_TRACE(name);
    const Optimizer optimizer = detail::keras_optimizer(expected.at("object"), true);
    expect_steps(read_as<Optimizer>(written(optimizer)), expected);
  }
}

TEST(KerasTraining, LambScalesALargeWeightAsAWholeOnAnyThreads) {
  const Tensor x = Input({300});
  const Model model(x, Dense(400, {.use_bias = false})(x));
  model.compile({.optimizer = optimizers::Lamb({.learning_rate = 0.25}), .loss = "mse"});
  const std::vector<double> before = snapshot(model);
  model.train_on_batch(noise({4, 300}), noise({4, 400}));
  const std::vector<double> after = snapshot(model);
  double size = 0, moved = 0;
  for (std::size_t i = 0; i < before.size(); ++i) {
    size += before[i] * before[i];
    moved += std::pow(after[i] - before[i], 2);
  }
  EXPECT_NEAR(std::sqrt(moved / size), 0.25, 1e-5);
}

TEST(KerasTraining, FtrlStaysFiniteWithoutARateOrAGradient) {
  const auto stepped = [](const optimizers::FtrlOptions& options) {
    const Variable weight(floats({1, 1}));
    Gradients step;
    step.set(weight, floats({0, 2}));
    optimizers::Ftrl(options).apply(step);
    return weight.value();
  };
  EXPECT_TRUE(near(stepped({.learning_rate = 0}), floats({1, 1})));
  EXPECT_TRUE(
      near(stepped({.learning_rate = 0.5, .initial_accumulator_value = 0}), floats({0, 0.5})));
}

TEST(KerasTraining, FilesEvaluateAndResumeAsInKeras) {
  for (const auto& [name, expected] : cases("files")) {
    SCOPED_TRACE(name);
    const Model loaded = from_bytes(training_fixture(name));
    const Array x = array_named(expected.at("x"));
    const std::vector<Array> y(loaded.outputs().size(), array_named(expected.at("y")));
    for (const Model& model : {reloaded(loaded), loaded}) {
      const Logs logs = model.evaluate(x, y, {.batch_size = 4, .verbose = 0});
      EXPECT_EQ(logs.size(), expected.at("logs").dict().size());
      for (const auto& [figure, value] : expected.at("logs").dict()) {
        ASSERT_TRUE(logs.contains(figure)) << figure;
        EXPECT_TRUE(near(logs.at(figure), value.real())) << figure;
      }
      model.fit(x, y, {.batch_size = 2, .epochs = 2, .verbose = 0, .shuffle = false});
      for (std::size_t i = 0; i < y.size(); ++i)
        EXPECT_TRUE(near(model.predict(x)[i], read_as<Array>(expected.at("trained").at(i))));
    }
  }
}

TEST(KerasTraining, AUsersFunctionIsNotTakenForOneOfKerass) {
  const auto function = [](const char* name, const char* module = "builtins") {
    return detail::keras_object(module, "function", name);
  };
  const auto wrapper = [](const char* name) {
    return detail::keras_object("keras.metrics", "MeanMetricWrapper",
                                Config::Dict{{"fn", name}, {"name", "own"}});
  };
  for (const Config& loss : {function("huber_loss"), function("huber", "__main__"), Config("Mse")})
    EXPECT_TRUE(refuses([&] { detail::keras_loss(loss, false); }, {"custom"})) << to_string(loss);
  for (const Config& metric : {function("f1_score"), wrapper("precision"), Config("rmse")})
    EXPECT_TRUE(refuses([&] { detail::keras_metric(metric, false); }, {"custom"}));
  for (const Config& in_keras2 : {Config("f1_score"), Config("dice"), wrapper("tversky")})
    EXPECT_TRUE(refuses([&] { detail::keras_metric(in_keras2, true); }, {"custom"}));

  const Tensor x = Input({1});
  const Model model(x, x);
  model.compile({.loss = detail::keras_loss("logcosh", true),
                 .metrics = detail::keras_metric(wrapper("cosine_similarity"), true)});
  const Logs logs = model.test_on_batch(floats({3}), floats({2}));
  EXPECT_NEAR(logs.at("loss"), std::log(std::cosh(1)), 1e-6);
  EXPECT_NEAR(logs.at("own"), 1, 1e-6);
}

TEST(KerasTraining, AFileWithoutAnOptimizerGetsTheDefault) {
  Model model;
  logged([&] {
    model = from_bytes(edited(training_fixture("by_shape.keras"), [](auto& root) {
      root["compile_config"].dict().erase("optimizer");
    }));
  });
  EXPECT_EQ(written(model.optimizer()).at("class_name").text(), "RMSprop");
}

TEST(KerasTraining, AnOlderFileOfOursKeepsItsPlaceInAScheduleWhileAccumulating) {
  const Model model = Sequential({Input({1}), Dense(1)});
  model.compile(
      {.optimizer = optimizers::SGD({.learning_rate = schedules::ExponentialDecay({1, 1, 0.5}),
                                     .gradient_accumulation_steps = 2}),
       .loss = "mse"});
  for (int call = 0; call < 4; ++call) model.train_on_batch(floats({1}), floats({1}));
  EXPECT_EQ(reloaded(model).optimizer().learning_rate(), 1 / 16.0);
  const Model older = from_bytes(edited(
      saved_bytes(model), [](auto& extra) { extra.dict().erase("waits_for_updates"); },
      "switchyard.json"));
  EXPECT_EQ(reloaded(older).optimizer().learning_rate(), 1 / 4.0);
}

class Mixer : public LayerImpl {
 public:
  void build(const std::vector<Shape>& /*shapes*/) override {
    matrix_ = add_weight(
        {.shape = {2, 2}, .regularizer = regularizers::OrthogonalRegularizer(1, "columns")});
  }
  Tensors call(const Tensors& inputs) override { return {ops::matmul(inputs[0], matrix_)}; }

 private:
  Variable matrix_;
};

TEST(KerasTraining, AnOwnLayerKeepsItsOrthogonalPenaltyWhenSaved) {
  const Model model = Sequential({Input({2}), make_layer<Mixer>()});
  model.set_weights({floats({1, 3, 0, 4}, {2, 2})});
  model.compile({.loss = "mse"});
  const Array zeros = Array::zeros({1, 2});
  EXPECT_NEAR(reloaded(model).test_on_batch(zeros, zeros).at("loss"), 0.6, 1e-6);
}

TEST(KerasTraining, BadSettingsAreRefused) {
  const Regularizer orthogonal = regularizers::OrthogonalRegularizer();
  const std::vector<std::pair<std::function<void()>, std::string>> refused{
      {[] { optimizers::Nadam({.beta_2 = 1}); }, "beta_2"},
      {[] { optimizers::Lion({.beta_1 = 0}); }, "beta_1"},
      {[] { optimizers::Ftrl({.learning_rate_power = 1}); }, "learning_rate_power"},
      {[] { losses::BinaryFocalCrossentropy({.gamma = -1}); }, "gamma"},
      {[] { metrics::F1Score({.average = "mean"}); }, "macro"},
      {[] { metrics::IoU(3, {3}); }, "target class 3"},
      {[] { Metric("mean_iou"); }, "num_classes"},
      {[] { regularizers::OrthogonalRegularizer(1, "row"); }, "rows"},
      {[&] { Dense(2, {.bias_regularizer = orthogonal})(Input({2})); }, "matrix"},
      {[&] {
         Embedding(4, 2, {.embeddings_regularizer = orthogonal, .sparse = true})(row_index());
       },
       "sparse"}};
  for (const auto& [action, word] : refused) EXPECT_TRUE(refuses(action, {word})) << word;
}

}  // namespace
}  // namespace switchyard::tests
