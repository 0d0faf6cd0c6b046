// Losses as ops, and Predictors that follow a model.
#include <switchyard/layers/activations.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

TEST(LossOnTensors, IsWhatCompileScoresAndCanBeSaved) {
  const Array scores = floats({0.2F, 0.8F, 0.6F, 0.4F, 0, 0, 0.9F, 0.1F}, {2, 2, 2});
  const Array dense = floats({0, 1, 0, 1, 1, 0, 1, 0}, {2, 2, 2}), weights = floats({1, 3});
  for (const std::string name :
       {"mse", "mae", "mape", "msle", "huber", "log_cosh", "poisson", "cosine_similarity", "kld",
        "hinge", "squared_hinge", "categorical_hinge", "bce", "categorical_crossentropy",
        "sparse_categorical_crossentropy"}) {
    SCOPED_TRACE(name);
    const bool is_sparse = name.starts_with("sparse");
    const Array targets = is_sparse ? ints({1, 1, 0, 0}, {2, 2}) : dense;
    const Tensor x = Input({None, 2}), w = Input({.shape = {}});
    const Tensor y_true = is_sparse ? Input({.shape = {None}, .dtype = int32}) : Input({None, 2});
    // The masked step has no probabilities of its own.
    const Tensor y_pred = Activation("sigmoid")(Masking()(x));
    const Model scored(x, y_pred);
    scored.compile({.loss = name});
    const Model called = reloaded({{x, y_true, w}, Loss(name)(y_true, y_pred, w)});
    EXPECT_NEAR(Array(called.predict_on_batch({scores, targets, weights})).item<double>(),
                scored.test_on_batch(scores, targets, weights).at("loss"),
                name == "mape" ? 1e3 : 1e-5);  // That one divides by 1e-7.
  }
}

TEST(LossOnTensors, PassesGradientsAndRefusesBadLabels) {
  const Tensor logits = Input({2}), label = row_index();
  const Tensor loss = losses::SparseCategoricalCrossentropy({.from_logits = true})(label, logits);
  const Model model({logits, label}, ops::gradients(loss, {logits}));
  const Array zeros = Array::zeros({1, 2});
  EXPECT_TRUE(near(model.predict({zeros, ints({1})}), floats({0.5, -0.5}, {1, 2})));
  for (const int bad : {-1, 2})
    EXPECT_TRUE(refuses(
        [&] {
          Model({logits, label}, loss).predict({zeros, ints({bad})});
        },
        {"outside"}));
  EXPECT_TRUE(refuses([&] { Loss()(logits, logits); }, {"undefined"}));
}

Array run(Predictor& predictor, const Array& x) {
  std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
  predictor.run(x.shape()[0]);
  const std::span<const float> y = predictor.output<float>(0);
  return floats({y.begin(), y.end()}, predictor.output_shape(0));
}

TEST(UpdatablePredictor, FollowsOnlyWhenAskedAndLeavesItsCopies) {
  // Enough rows to run in groups, which have executors of their own.
  const Array x = noise({4096, 64});
  const Tensor in = Input({64});
  const Tensor h = BatchNormalization()(Dense(64, "relu")(Dense(64, "tanh")(in)));
  const Model model(in, MixtureOfExperts({Dense(2), Dense(2)}, {.top_k = 2})(h));
  Predictor actor = model.predictor({.max_batch_size = 4096, .updatable = true}), copy = actor;
  const Array before = model.predict(x);
  model.compile({.optimizer = "adam", .loss = "mse"});
  model.train_on_batch(x, noise({4096, 2}));
  const Array after = model.predict(x);
  ASSERT_FALSE(near(after, before));
  EXPECT_TRUE(near(run(actor, x), before));
  actor.update_weights(model);
  model.train_on_batch(x, noise({4096, 2}));
  EXPECT_TRUE(near(run(actor, x), after));
  EXPECT_TRUE(near(run(copy, x), before));

  EXPECT_TRUE(refuses([&] { actor.update_weights({in, h}); }, {"8 weights", "14"}));
  EXPECT_TRUE(refuses([&] { model.predictor().update_weights(model); }, {"updatable"}));
}

TEST(UpdatablePredictor, KeepsItsStates) {
  const Sequential model({Input({.batch_shape = {1, 2, 1}}), GRU(2, {.stateful = true})});
  Predictor actor = model.predictor({.updatable = true});
  const Array x = noise({1, 2, 1});
  EXPECT_TRUE(near(run(actor, x), model.predict(x)));
  model.blend_weights(clone_model(model), 0.5);
  actor.update_weights(model);
  EXPECT_TRUE(near(run(actor, x), model.predict(x)));
}

}  // namespace
}  // namespace switchyard::tests
