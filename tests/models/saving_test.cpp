// Models that are written and read here.
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

class Gate : public LayerImpl {
 public:
  void build(const std::vector<Shape>& shapes) override {
    floor_ = add_weight({.shape = {}, .initializer = "ones", .trainable = false, .name = "floor"});
    gain_ = add_weight({.shape = {shapes[0][-1]},
                        .regularizer = regularizers::L2(0.1),
                        .constraint = "non_neg",
                        .name = "gain"});
  }
  Tensors call(const Tensors& inputs) override {
    add_loss(0.01 * ops::mean(ops::square(inputs[0])));
    return {inputs[0] * gain_ * ops::sigmoid(inner_(inputs[0])) + floor_};
  }

 private:
  Layer inner_ = Dense(1);
  Variable floor_, gain_;
};

Model routed_model() {
  const Tensor x = Input({.shape = {4}, .name = "x"});
  const Tensor route = row_index();
  const Layer shared = Dense(4, "tanh");
  const Layer squash = Lambda([](const Tensor& t) { return ops::tanh(t) * 0.5; });
  const Layer deep = Sequential({shared, squash, Dropout(0.3), BatchNormalization()});
  const Tensor routed =
      SwitchCase({Dense(4), deep}, {.default_branch = make_layer<Gate>()})(route, shared(x));
  const Layer experts = MixtureOfExperts({Dense(2), Sequential({make_layer<Gate>(), Dense(2)})});
  const Model model({x, route}, experts(routed));
  model.compile({.optimizer = "adam", .loss = "mse", .metrics = {"mae"}});
  return model;
}

// A copy predicts and trains bit for bit as the original does, and so does a copy of the copy.
void expect_faithful_copy(const Model& model, const Feed& x, const Feed& y) {
  model.train_on_batch(x, y);
  const Model copy = reloaded(reloaded(model));
  EXPECT_EQ(values_of(copy.predict(x)[0]), values_of(model.predict(x)[0]));
  for (int step = 0; step < 2; ++step)
    EXPECT_EQ(copy.train_on_batch(x, y).at("loss"), model.train_on_batch(x, y).at("loss"));
  EXPECT_EQ(values_of(copy.predict(x)[0]), values_of(model.predict(x)[0]));
  EXPECT_EQ(copy.count_params(), model.count_params());
}

void expect_faithful_copy(const TensorList& inputs, const Tensor& output, const Feed& x) {
  const Model model(inputs, output);
  model.compile({.optimizer = optimizers::Adam({.learning_rate = 0.1}), .loss = "mse"});
  expect_faithful_copy(model, x, noise(model.predict(x)[0].shape(), 9));
}

TEST(Saving, FiveEpochsAndFiveMoreEqualTen) {
  const Feed x{noise({40, 4}), labels({40}, 3)};
  const Array y = noise({40, 2}, 2);
  for (const Optimizer& optimizer :
       {optimizers::Adam({.learning_rate = 0.0123456789, .amsgrad = true}),
        optimizers::RMSprop({.momentum = 0.5, .centered = true}),
        optimizers::SGD(
            {.learning_rate = schedules::ExponentialDecay({0.1, 10, 0.5}), .momentum = 0.9}),
        optimizers::Nadam(), optimizers::Lamb(), optimizers::Ftrl({.learning_rate = 0.1}),
        optimizers::Adagrad({.gradient_accumulation_steps = 4})}) {
    const Model unbroken = routed_model();
    unbroken.compile({.optimizer = optimizer, .loss = "mse"});
    const Model first_half = reloaded(unbroken);
    unbroken.fit(x, y, {.batch_size = 3, .epochs = 10, .verbose = 0});
    first_half.fit(x, y, {.batch_size = 3, .epochs = 5, .verbose = 0});
    const Model resumed = reloaded(first_half);
    resumed.fit(x, y, {.batch_size = 3, .epochs = 5, .verbose = 0});
    EXPECT_EQ(snapshot(resumed), snapshot(unbroken));
  }
}

TEST(Saving, KeepsTheStepCountsOfBranchesThatNeverRan) {
  const Model model = routed_model();
  const Array x = noise({4, 4}), y = noise({4, 2});
  for (int step = 0; step < 3; ++step) model.train_on_batch({x, ints({0, 0, 0, 0})}, y);
  const Model copy = reloaded(model);
  for (const Model& each : {model, copy}) each.train_on_batch({x, ints({0, 1, 1, 2})}, y);
  EXPECT_EQ(snapshot(copy), snapshot(model));
}

TEST(Saving, GivesEqualBytesForEqualModels) {
  const Model model = routed_model();
  EXPECT_EQ(saved_bytes(model), saved_bytes(model));
}

TEST(Saving, KeepsConditionalsAndVariablesOutsideLayers) {
  const Tensor x = Input({3}), flag = Input({.batch_shape = {}, .dtype = boolean});
  const Variable scale(floats({1, 2, 3}));
  const Layer dense = Dense(3);
  const Tensor chosen = ops::cond(
      flag, [&] { return dense(x) * scale; },
      [&] {
        return ops::cond(
            ops::sum(x, 1) > 0, [&] { return dense(-x); }, [&] { return ops::abs(x); });
      });
  const Tensor y = ops::reshape(chosen, {ops::shape(x)[0], 3}) + ops::dropout(x, 0.5);
  for (const bool value : {true, false}) {
    const Model model({x, flag}, y);
    model.compile({.optimizer = "adam", .loss = "mse"});
    expect_faithful_copy(model, {noise({6, 3}), value}, noise({6, 3}, 2));
  }
}

TEST(Saving, KeepsCapturedTensors) {
  const Tensor x = Input({3}), route = row_index();
  const Tensor skip = Dense(3)(x);
  const Layer add_skip = Lambda([&](const Tensor& t) { return t + skip; });
  const Tensor y = SwitchCase({Sequential({Dense(3), add_skip}), Dense(3)})(route, add_skip(x));
  expect_faithful_copy({x, route}, y, {noise({4, 3}), ints({0, 1, 0, 1})});
}

TEST(Saving, KeepsWeightsTiedToALayerThatIsCalledLater) {
  const Tensor x = Input({3});
  const Layer encoder = Dense(3);
  (void)encoder(x);
  const Variable kernel = encoder.weights()[0];
  const Layer decoder =
      Lambda([&](const Tensor& t) { return ops::matmul(t, ops::transpose(kernel)); });
  expect_faithful_copy(x, encoder(decoder(x)), noise({4, 3}));
}

TEST(Saving, KeepsALayerSharedWithNestedModels) {
  const Tensor x = Input({3}), inner_x = Input({3});
  const Layer shared = Dense(3);
  const Model inner(inner_x, shared(inner_x) * 2);
  expect_faithful_copy(x, inner(Sequential({shared, shared})(inner(shared(x)))), noise({4, 3}));
}

TEST(Saving, KeepsAUsersLayerForEachShapeThatItMet) {
  const Tensor x = Input({2, 3});
  const Layer gate = make_layer<Gate>();
  expect_faithful_copy(x, gate(ops::sum(gate(x), 1)), noise({4, 2, 3}));
}

TEST(Saving, KeepsMasksAndFixedTrainingFlags) {
  const Tensor ids = Input({.shape = {5}, .dtype = int32});
  const Tensor steps = Embedding(4, 3, {.mask_zero = true})(ids);
  expect_faithful_copy(ids, LSTM(2)(Dense(3)(steps)), labels({6, 5}, 4));
  expect_faithful_copy(ids, GRU(2)(Dropout(0.5)(steps, {.training = false})), labels({6, 5}, 4));
  expect_faithful_copy(ids, GRU(2)(steps, {.mask = ids > 1}), labels({6, 5}, 4));
}

TEST(Saving, KeepsExpertsThatAreRecordedOrCapture) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32});
  const Tensor steps = Embedding(4, 3, {.mask_zero = true})(ids);
  const Layer halve = Lambda([](const Tensor& t) { return t / std::int64_t{t.shape()[1]}; });
  const MixtureOfExperts of_tokens({make_layer<Gate>(), halve, BatchNormalization()}, {.top_k = 2});
  expect_faithful_copy(ids, LSTM(2)(of_tokens(steps)), labels({6, 5}, 4));

  const Tensor x = Input({3}), skip = Dense(3)(x);
  const Layer add_skip = Lambda([&](const Tensor& t) { return t + skip; });
  const MixtureOfExperts of_rows({add_skip, make_layer<Gate>(), Dropout(0.5)}, {.top_k = 2});
  expect_faithful_copy(x, of_rows(x), noise({6, 3}));
}

TEST(Saving, KeepsFrozenLayersAndSingleWeights) {
  const Layer frozen = Dense(3, {.trainable = false}), partly = Dense(2);
  const Sequential model({Input({3}), frozen, partly});
  partly.weights()[1].set_trainable(false);
  model.compile({.optimizer = "adam", .loss = "mse"});
  expect_faithful_copy(model, noise({4, 3}), noise({4, 2}));
  EXPECT_EQ(reloaded(model).trainable_weights().size(), 1U);
}

TEST(Saving, FrozenWrappersStayFrozenWithoutOurMember) {
  const Tensor x = Input({2, 3});
  const Tensor steps =
      TimeDistributed(Dense(2))(Bidirectional(LSTM(2, {.return_sequences = true}))(x));
  const Model model(x, GRU(2)(MultiHeadAttention(1, 2)(steps, steps)));
  model.set_trainable(false);
  const Model copy = from_bytes(with_member(saved_bytes(model), "switchyard.json", ""));
  EXPECT_EQ(snapshot(copy), snapshot(model));
  EXPECT_TRUE(copy.trainable_weights().empty());
}

TEST(Saving, ALayerThawedInsideAFrozenOneStaysSo) {
  const Tensor inner_x = Input({2, 3});
  const std::vector<Layer> thawed{Dense(3), Dense(3), Dense(3), Dense(3), Dense(3)};
  const Model branching(inner_x, ops::cond(
                                     ops::sum(inner_x) > 0, [&] { return thawed[0](inner_x); },
                                     [&] { return Dense(3)(inner_x); }));
  const Sequential model({Input({2, 3}), branching, Layer(Sequential({thawed[1], Dense(3)})),
                          TimeDistributed(thawed[2]), MixtureOfExperts({thawed[3], Dense(3)}),
                          Lambda([&](const Tensor& t) { return thawed[4](t); })});
  model.set_trainable(false);
  for (const Layer& layer : thawed) layer.set_trainable(true);
  const Model copy = reloaded(model);
  EXPECT_EQ(copy.trainable_weights().size(), 2 * thawed.size());
  for (const Layer& layer : thawed) EXPECT_TRUE(copy.get_layer(layer.name()).trainable());
  for (const Layer& layer : copy.layers()) EXPECT_FALSE(layer.trainable()) << layer.name();
}

// The function of a stand-in is the user's code, and may build anything.
TEST(Saving, LayersMadeDuringALoadAreOrdinary) {
  const std::string bytes = saved_bytes(Sequential({Input({1}), Activation("relu")}));
  LoadOptions options;
  const Layer lstm = LSTM(1), inner = Dense(1, {.kernel_initializer = "ones"});
  options.custom_layers["Activation"] = [&](const std::string& /*config*/) {
    (void)Sequential({Input({1, 1}), lstm, inner}, {.trainable = false});
    return Activation("relu");
  };
  from_bytes(bytes, options);
  EXPECT_EQ(values_of(lstm.get_weights()[2]), (std::vector<double>{0, 1, 0, 0}));
  EXPECT_EQ(snapshot(inner), (std::vector<double>{1, 0}));
  EXPECT_FALSE(inner.trainable());
}

TEST(Saving, UsesUpNoSeedAndNoName) {
  const Model model = routed_model();
  const auto next_weights = [&](bool saves) {
    set_random_seed(1);
    if (saves) saved_bytes(model);
    return snapshot(Sequential({Input({2}), Dense(2)}));
  };
  EXPECT_EQ(next_weights(true), next_weights(false));
  const auto next_number = [] { return std::stoi(Dense(1).name().substr(sizeof "dense")); };
  const int before = next_number();
  saved_bytes(model);
  EXPECT_EQ(next_number(), before + 1);
}

TEST(Saving, UsesKerasFormOnlyWhereItsOrderOfWeightsIsCertain) {
  const Tensor x = Input({2, 3});
  const Tensor masked = LSTM(3)(Masking()(Dense(3)(x)));
  const auto is_for_keras = [&](const Tensor& y) {
    return member_of(saved_bytes(Model(x, y)), "config.json").find("switchyard") ==
           std::string::npos;
  };
  EXPECT_TRUE(is_for_keras(masked));
  EXPECT_FALSE(is_for_keras(masked + LSTM(3)(Dense(3)(x))));
}

TEST(Saving, StatefulLayersKeepTheirBatchSizeAndStartFromZero) {
  const Sequential model({Input({.batch_shape = {2, None, 3}}), LSTM(2, {.stateful = true})});
  const Array first = model.predict(noise({2, 4, 3}));
  EXPECT_TRUE(near(reloaded(model).predict(noise({2, 4, 3})), first));
}

TEST(Saving, KeepsNamesAndLossesOfSeveralOutputs) {
  const Tensor x = Input({.shape = {3}, .name = "a \"b\", <c>/é"});
  const Model model(x, {Dense(1, {.name = "=1"})(x), Dense(2, {.name = "p/q"})(x)});
  model.compile({.loss = {"mse", "mae"}, .loss_weights = {2.0, 0.5}, .metrics = {{"p/q", "mse"}}});
  const Model copy = reloaded(model);
  EXPECT_EQ(copy.input_names(), model.input_names());
  const Feed y{noise({4, 1}), noise({4, 2})};
  EXPECT_EQ(copy.test_on_batch(noise({4, 3}), y), model.test_on_batch(noise({4, 3}), y));
}

TEST(Saving, RenamesLayersThatShareAName) {
  const Tensor x = Input({3});
  expect_faithful_copy(x, Dense(2, {.name = "add"})(x) + Dense(2, {.name = "add"})(x),
                       noise({4, 3}));
}

TEST(Saving, ALossInCodeMustBeGivenAgain) {
  const Loss own = [](const Tensor& y, const Tensor& p) { return ops::mean(ops::abs(y - p), -1); };
  const Sequential model({Input({3}), Dense(2)});
  model.compile({.optimizer = "adam", .loss = own});
  const Array x = noise({4, 3}), y = noise({4, 2});
  model.train_on_batch(x, y);
  const Model copy = reloaded(reloaded(model));
  EXPECT_TRUE(refuses([&] { copy.train_on_batch(x, y); }, {"C++ function", "compile"}));
  copy.compile({.optimizer = copy.optimizer(), .loss = own});
  for (const Model& each : {Model(model), copy}) each.train_on_batch(x, y);
  EXPECT_EQ(snapshot(copy), snapshot(model));
}

TEST(Saving, CanLeaveOutTheTrainingConfiguration) {
  const Model copy = from_bytes(saved_bytes(routed_model()), {.compile = false});
  EXPECT_TRUE(refuses([&] { (void)copy.optimizer(); }, {"call compile"}));
}

TEST(Weights, MoveBetweenModelsOfOneStructure) {
  const TemporaryFolder folder;
  const Model source = routed_model();
  source.save_weights(folder / "a.weights.h5");
  source.save(folder / "a.keras");
  for (const char* name : {"a.weights.h5", "a.keras"}) {
    const Model target = routed_model();
    ASSERT_NE(snapshot(target), snapshot(source));
    target.load_weights(folder / name);
    EXPECT_EQ(snapshot(target), snapshot(source));
  }
}

TEST(Weights, ThatDoNotFitChangeNothing) {
  const TemporaryFolder folder;
  Sequential({Input({3}), Dense(2), Dense(2)}).save_weights(folder / "a.weights.h5");
  const auto expect_refusal = [&](const Model& model, const std::vector<std::string>& words) {
    const auto before = snapshot(model);
    EXPECT_TRUE(refuses([&] { model.load_weights(folder / "a.weights.h5"); }, words));
    EXPECT_EQ(snapshot(model), before);
  };
  expect_refusal(Sequential({Input({3}), Dense(2), Dense(5)}), {"(2, 2)", "(2, 5)"});
  expect_refusal(Sequential({Input({3}), Dense(2)}), {"dense_1", "no such layer"});
  expect_refusal(Sequential({Input({3}), Dense(2), Dense(2), Dense(2)}), {"the file has 0"});
}

}  // namespace
}  // namespace switchyard::tests
