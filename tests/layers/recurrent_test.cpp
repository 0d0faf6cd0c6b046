#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases recurrent_cases([] {
  return std::vector<LayerCase>{
      {[] { return SimpleRNN(3, {.dropout = 0.3, .return_sequences = true}); }, {{4, 2}}, {4, 3}},
      {[] { return LSTM(3, {.dropout = 0.3, .recurrent_dropout = 0.3}); }, {{4, 2}}, {3}},
      {[] { return LSTM(3, {.return_state = true}); }, {{4, 2}, {3}, {3}}, {3}},
      {[] { return GRU(3, {.dropout = 0.3, .go_backwards = true}); }, {{4, 2}}, {3}},
      {[] { return GRU(3, {.use_bias = false, .reset_after = false}); }, {{4, 2}}, {3}},
      {[] { return Bidirectional(LSTM(3, {.return_sequences = true})); }, {{4, 2}}, {4, 6}},
      {[] {
         return Bidirectional(
             GRU(3), {.merge_mode = "ave", .backward_layer = LSTM(3, {.go_backwards = true})});
       },
       {{4, 2}},
       {3}},
      {[] { return TimeDistributed(Dense(3)); }, {{4, 2}}, {4, 3}},
      {[] { return TimeDistributed(GRU(3)); }, {{2, 4, 2}}, {2, 3}},
      {[] { return Masking(1.5); }, {{4, 2}}, {4, 2}},
  };
});

using Step = std::function<Tensors(const Tensor& x, const Tensors& states, const Tensors& weights)>;

// Compares a layer with its formula, unrolled in ordinary ops: values, then gradients.
void expect_unrolled(const Layer& layer, int state_count, const Step& step) {
  const Tensor x = Input({3, 2});
  const Tensor fused = layer(x);
  unsigned seed = 0;
  Tensors weights;
  for (const Variable& weight : layer.weights()) {
    weight.assign(noise(weight.shape(), ++seed));
    weights.push_back(weight);
  }
  Tensors states(state_count, ops::zeros({ops::shape(x)[0], 2}));
  for (int t = 0; t < 3; ++t) states = step(ops::take(x, t, 1), states, weights);
  const Array data = noise({4, 3, 2});
  const Model got(x, fused);
  const Model want(x, states[0]);
  EXPECT_TRUE(near(got.predict(data), want.predict(data), 1e-4));
  const auto gradient = [&](const Tensor& y) {
    return Model(x, ops::gradients(ops::sum(y), {x})[0]).predict(data)[0];
  };
  EXPECT_TRUE(near_gradient(gradient(fused), gradient(states[0])));
}

TEST(SimpleRNN, TakesEveryElementWiseActivation) {
  for (const ActivationFunction activation :
       {"linear",       "celu",           "elu",         "gelu",       "hard_shrink",
        "hard_sigmoid", "hard_silu",      "hard_tanh",   "leaky_relu", "keras2_hard_sigmoid",
        "log_sigmoid",  "mish",           "relu",        "relu6",      "selu",
        "sigmoid",      "silu",           "soft_shrink", "softplus",   "softsign",
        "sparse_plus",  "sparse_sigmoid", "squareplus",  "tanh",       "tanh_shrink"}) {
    SCOPED_TRACE(activation.name());
    expect_unrolled(
        SimpleRNN(2, {.activation = activation}), 1,
        [&](const Tensor& x, const Tensors& h, const Tensors& w) {
          return Tensors{activation(ops::matmul(x, w[0]) + ops::matmul(h[0], w[1]) + w[2])};
        });
  }
}

TEST(LSTM, FollowsItsFormula) {
  expect_unrolled(LSTM(2), 2, [](const Tensor& x, const Tensors& states, const Tensors& w) {
    const Tensors z = ops::split(ops::matmul(x, w[0]) + ops::matmul(states[0], w[1]) + w[2], 4, 1);
    const Tensor c = ops::sigmoid(z[1]) * states[1] + ops::sigmoid(z[0]) * ops::tanh(z[2]);
    return Tensors{ops::sigmoid(z[3]) * ops::tanh(c), c};
  });
}

TEST(GRU, FollowsBothFormulas) {
  for (const bool after : {true, false}) {
    expect_unrolled(GRU(2, {.reset_after = after}), 1,
                    [&](const Tensor& x, const Tensors& states, const Tensors& w) {
                      const Tensor& h = states[0];
                      const auto from_state = [&](const Tensor& seen) {
                        const Tensor product = ops::matmul(seen, w[1]);
                        return ops::split(after ? product + w[2][1] : product, 3, 1);
                      };
                      const Tensors in =
                          ops::split(ops::matmul(x, w[0]) + (after ? w[2][0] : w[2]), 3, 1);
                      const Tensor z = ops::sigmoid(in[0] + from_state(h)[0]);
                      const Tensor r = ops::sigmoid(in[1] + from_state(h)[1]);
                      const Tensor recalled = after ? r * from_state(h)[2] : from_state(r * h)[2];
                      return Tensors{z * h + (1 - z) * ops::tanh(in[2] + recalled)};
                    });
  }
}

TEST(LSTM, StartsItsForgetBiasAtOne) {
  const LSTM lstm(1);
  (void)lstm(Input({2, 2}));
  EXPECT_TRUE(near(lstm.get_weights()[2], floats({0, 1, 0, 0})));
}

// A running sum of its input.
SimpleRNNOptions summing() {
  return {.activation = "linear",
          .kernel_initializer = "ones",
          .recurrent_initializer = "ones",
          .return_sequences = true};
}

TEST(Recurrent, MaskedStepsKeepTheStateAndRepeatOrZeroTheOutput) {
  const auto run = [](const Layer& layer) {
    const Sequential model({Input({None, 1}), Masking(-1), layer});
    return values_of(model.predict(floats({-1, 1, -1, 2}, {1, 4, 1})));
  };
  SimpleRNNOptions options = summing();
  EXPECT_EQ(run(SimpleRNN(1, options)), (std::vector<double>{0, 1, 1, 3}));
  EXPECT_EQ(run(Bidirectional(SimpleRNN(1, options))),
            (std::vector<double>{0, 0, 1, 3, 0, 0, 3, 2}));
  options.go_backwards = true;
  EXPECT_EQ(run(SimpleRNN(1, options)), (std::vector<double>{2, 2, 3, 3}));
  options.zero_output_for_mask = true;
  EXPECT_EQ(run(SimpleRNN(1, options)), (std::vector<double>{2, 0, 3, 0}));
}

TEST(Recurrent, WithKeywordStatesOnlyAKeywordMaskIsObeyed) {
  const Tensor x = Input({2, 1});
  const Tensor masked = Masking(-1)(x);
  const Tensor start = ops::take(x, 1, 1) * 10;
  SimpleRNNOptions options = summing();
  options.bias_initializer = "ones";
  const SimpleRNN layer(1, options);
  const auto run = [&](const Tensor& y) {
    return values_of(Model(x, y).predict(floats({-1, 1}, {1, 2, 1})));
  };
  using Values = std::vector<double>;
  EXPECT_EQ(run(layer(masked, start)), (Values{0, 12}));
  EXPECT_EQ(run(layer(masked, {.initial_state = {start}})), (Values{11, 13}));
  EXPECT_EQ(run(layer(x, {.mask = ops::squeeze(x, 2) > 0, .initial_state = {start}})),
            (Values{0, 12}));
}

TEST(Recurrent, DropoutDrawsOnceForEachSequenceAndOnlyInTraining) {
  SimpleRNNOptions options = summing();
  options.dropout = 0.5;
  const Sequential model({Input({3, 1}), SimpleRNN(1, options)});
  const Array ones = floats(std::vector<float>(120, 1), {40, 3, 1});
  EXPECT_EQ(values_of(model.predict(ones)).back(), 3);
  const std::vector<double> sums = values_of(model.predict(ones, {.training = true}));
  const auto whole = std::ranges::count(sums, 6);
  EXPECT_TRUE(whole > 0 && whole < 40);
  EXPECT_EQ(std::ranges::count(sums, 0), 3 * (40 - whole));
}

TEST(Recurrent, AStatefulPredictorStreamsOneStepAtATime) {
  const LSTM lstm(3, {.return_sequences = true, .stateful = true});
  const Sequential model({Input({.batch_shape = {1, None, 2}}), lstm});
  EXPECT_EQ(model.weights().size(), 3);
  Predictor stream = model.predictor();
  stream.resize_input(0, {1, 1, 2});
  const Array x = noise({1, 5, 2});
  const Array whole = model.predict(x)[0];
  for (int pass = 0; pass < 2; ++pass) {
    std::vector<float> streamed;
    for (int step = 0; step < 5; ++step) {
      std::ranges::copy(x.values<float>().subspan(2 * step, 2), stream.input<float>(0).begin());
      stream.run();
      std::ranges::copy(stream.output<float>(0), std::back_inserter(streamed));
    }
    EXPECT_TRUE(near(floats(streamed, {1, 5, 3}), whole));
    stream.reset_states();
  }
  EXPECT_FALSE(near(model.predict(x), whole));
  model.reset_states();
  EXPECT_TRUE(near(model.predict(x), whole));
}

TEST(Recurrent, StatefulTrainingCarriesStatesFromBatchToBatch) {
  const Sequential model(
      {Input({.batch_shape = {1, 1, 1}}), SimpleRNN(1, {.activation = "linear",
                                                        .kernel_initializer = "ones",
                                                        .recurrent_initializer = "ones",
                                                        .stateful = true})});
  model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.0}), .loss = "mae"});
  const History history = model.fit(floats({1, 2, 3}, {3, 1, 1}), floats({1, 3, 6}, {3, 1}),
                                    {.verbose = 0, .shuffle = false});
  EXPECT_EQ(history.at("loss")[0], 0);
}

TEST(Recurrent, NamesWhatDoesNotFit) {
  const Tensor x = Input({4, 2});
  EXPECT_TRUE(refuses([] { (void)LSTM(2)(Input({4})); }, {"LSTM", "steps", "(None, 4)"}));
  EXPECT_TRUE(refuses([] { (void)GRU(2, {.activation = "softmax"}); }, {"GRU", "softmax"}));
  EXPECT_TRUE(refuses([&] { (void)LSTM(2)(x, Input({2})); }, {"2 initial state"}));
  EXPECT_TRUE(refuses([&] { (void)GRU(2)(x, Input({3})); }, {"state", "(None, 3)"}));
  EXPECT_TRUE(refuses([&] { (void)GRU(2, {.stateful = true})(x); }, {"stateful", "batch_shape"}));
  EXPECT_TRUE(refuses([] { (void)Bidirectional(Dense(2)); }, {"Bidirectional", "Dense"}));
  EXPECT_TRUE(refuses([] { (void)Bidirectional(GRU(2), {.merge_mode = "max"}); }, {"max"}));
}

TEST(TimeDistributed, RunsAModelOnEachOfAnyNumberOfSteps) {
  const Sequential inner({Input({2, 3}), Flatten(), Dense(2)});
  const Sequential model({Input({None, 2, 3}), TimeDistributed(inner)});
  const Array x = noise({2, 5, 2, 3});
  EXPECT_TRUE(near(model.predict(x), inner.predict(x.reshape({10, 2, 3}))[0].reshape({2, 5, 2})));
}

TEST(TimeDistributed, TakesBatchStatisticsForEachStep) {
  const Sequential model({Input({2, 1}), TimeDistributed(BatchNormalization())});
  EXPECT_TRUE(near(model.predict(floats({0, 100, 20, 300}, {2, 2, 1}), {.training = true}),
                   floats({-1, -1, 1, 1}, {2, 2, 1})));
}

TEST(Masks, PassThroughASwitchFromTheBranchesThatReturnThem) {
  const Tensor route = row_index();
  const Tensor x = Input({None, 1});
  const Tensor routed = SwitchCase({Activation("linear"), [](const Tensor& y) { return y + 1; }})(
      route, Masking()(x));
  SimpleRNNOptions options = summing();
  options.zero_output_for_mask = true;
  const Model model({route, x}, SimpleRNN(1, options)(routed));
  EXPECT_TRUE(near(model.predict({ints({1, 0}), floats({1, 0, 1, 0}, {2, 2, 1})}),
                   floats({2, 3, 1, 0}, {2, 2, 1})));
}

}  // namespace
}  // namespace switchyard::tests
