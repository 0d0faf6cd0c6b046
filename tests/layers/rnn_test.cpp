#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>
#include <switchyard/saving.hpp>

#include "base/state.hpp"
#include "catalog/catalog.hpp"
#include "layers/layer_cases.hpp"

namespace switchyard::tests {
namespace {

const AddLayerCases rnn_cases([] {
  return std::vector<LayerCase>{
      {[] { return RNN(Dense(3), {.return_sequences = true}); }, {{4, 2}}, {4, 3}},
      {[] { return RNN(Dense(3), {.go_backwards = true}); }, {{4, 2}}, {3}},
  };
});

constexpr int units = 3;

// With LSTM's weights, in LSTM's order.
class LstmCell : public LayerImpl {
 public:
  void build(const std::vector<Shape>& shapes) override {
    kernel_ = add_weight({.shape = {shapes[0][1], 4 * units}});
    recurrent_kernel_ = add_weight({.shape = {units, 4 * units}});
    bias_ = add_weight({.shape = {4 * units}});
  }

  Tensors call(const Tensors& in) override {
    const Tensors z = ops::split(
        ops::matmul(in[0], kernel_) + bias_ + ops::matmul(in[1], recurrent_kernel_), 4, 1);
    const Tensor c = ops::sigmoid(z[1]) * in[2] + ops::sigmoid(z[0]) * ops::tanh(z[2]);
    const Tensor h = ops::sigmoid(z[3]) * ops::tanh(c);
    return {h, h, c};
  }

 private:
  Variable kernel_, recurrent_kernel_, bias_;
};

Layer like(const LSTMOptions& options) {
  return RNN(make_layer<LstmCell>(), {.state_size = {units, units},
                                      .return_sequences = options.return_sequences,
                                      .return_state = options.return_state,
                                      .go_backwards = options.go_backwards,
                                      .stateful = options.stateful,
                                      .zero_output_for_mask = options.zero_output_for_mask});
}

// With steps of zeros at a row's start, middle and end.
Array gapped() {
  Array x = noise({3, 5, 2});
  for (const int step : {0, 7, 13, 14})
    std::ranges::fill(x.mutable_values<float>().subspan(2 * step, 2), 0.F);
  return x;
}

void expect_alike(const Tensor& x, bool masks, const Layer& own, const Layer& built_in) {
  const auto model_of = [&](const Layer& layer) {
    Tensors parts;
    for (const Tensor& y : layer.call({masks ? Masking()(x) : x}))
      parts.push_back(ops::reshape(y, {3, -1}));
    const Model model(x, ops::concatenate(parts, 1));
    model.compile({.optimizer = optimizers::SGD({.learning_rate = 0.5}), .loss = "mse"});
    return model;
  };
  const Model got = model_of(own), want = model_of(built_in);
  got.set_weights(want.get_weights());
  const Array targets = noise(want.predict(gapped())[0].shape(), 2);
  (void)got.predict(gapped());
  for (const Model& model : {got, want}) model.train_on_batch(gapped(), targets);
  EXPECT_TRUE(near(got.predict(gapped())[0], want.predict(gapped())[0]));
}

TEST(RNN, ACellOfOnesOwnTrainsLikeLstmWithEverySetting) {
  for (unsigned bits = 0; bits < 32; ++bits) {
    SCOPED_TRACE(bits);
    const LSTMOptions options{.return_sequences = (bits & 1U) != 0,
                              .return_state = true,
                              .go_backwards = (bits & 2U) != 0,
                              .stateful = (bits & 4U) != 0,
                              .zero_output_for_mask = (bits & 8U) != 0};
    const Tensor x = options.stateful ? Input({.batch_shape = {3, None, 2}}) : Input({None, 2});
    expect_alike(x, (bits & 16U) != 0, like(options), LSTM(units, options));
  }
}

TEST(RNN, GoesBothWaysWithTwoSetsOfWeights) {
  const LSTMOptions options{.return_sequences = true, .return_state = true};
  expect_alike(Input({None, 2}), true, Bidirectional(like(options)),
               Bidirectional(LSTM(units, options)));
}

TEST(RNN, ASeededBackwardCellDrawsAlikeWhereverItsWeightsLie) {
  std::vector<Layer> made;  // Kept, so that each has other addresses.
  for (int i = 0; i < 50; ++i) {
    set_random_seed(4);
    const Layer& both = made.emplace_back(Bidirectional(like({})));
    both(Input({None, 2}));
    const std::vector<Array> first = made[0].get_weights(), own = both.get_weights();
    ASSERT_EQ(own.size(), 6);
    for (std::size_t k = 0; k < own.size(); ++k) ASSERT_TRUE(near(own[k], first[k], 0));
  }
}

TEST(RNN, BothWaysKeepAnActivityPenaltyFromAFile) {
  for (const Layer& layer : std::vector<Layer>{RNN(LSTMCell(2)), LSTM(2), ConvLSTM1D(2, 1)}) {
    detail::Config object = detail::write_builtin(layer);
    object["config"]["activity_regularizer"] = "l2";
    const Layer both = Bidirectional(detail::read_builtin(object));
    const auto& ways = detail::state_of(both).children;
    ASSERT_EQ(ways.size(), 2);
    for (const auto& way : ways) EXPECT_TRUE(detail::state_of(way.layer).penalizes_activity());
  }
}

TEST(RNN, TakesStatesOfAnyShapeAndIsSaved) {
  const Tensor step = Input({2, 2}), state = Input({2, 2});
  const Tensor next = ops::tanh(Dense(2)(state) + step);
  const Model cell({step, state}, {ops::sum(next, 1), next});
  const Tensor x = Input({None, 2, 2}), first = Input({2, 2});
  const Model model({x, first}, Bidirectional(RNN(cell))(x, first, first));
  EXPECT_EQ(model.count_params(), 2 * 6);
  const TemporaryFolder folder;
  model.save(folder / "cell.keras");
  const Feed feed{noise({3, 4, 2, 2}), noise({3, 2, 2}, 2)};
  EXPECT_TRUE(near(load_model(folder / "cell.keras").predict(feed)[0], model.predict(feed)[0], 0));
}

TEST(RNN, TheBackwardCellKeepsTiesAndBranchesButNotWeights) {
  const Tensor step = Input({2}), state = Input({2});
  const Dense shared(2, "tanh");
  const Tensor mixed = shared(step) + shared(state);
  const Tensor tied = ops::matmul(mixed, ops::transpose(shared.weights()[0]));
  const Tensor route = ops::cast(ops::sum(step, 1) > 0, int32);
  const Tensor next = SwitchCase({Dense(2), [&](Tensor t) { return t * tied; }})(route, mixed);
  const Tensor x = Input({4, 2});
  const Layer both = Bidirectional(RNN(Model({step, state}, {next, next}), {.state_size = {2}}),
                                   {.merge_mode = {}});
  const Model model(x, {both.call({x})[0], both.call({ops::flip(x, 1)})[1]});
  std::vector<Array> weights = both.get_weights();
  ASSERT_EQ(weights.size(), 8);
  EXPECT_FALSE(near(weights[0], weights[4]));
  std::copy_n(weights.begin(), 4, weights.begin() + 4);
  const Array data = noise({3, 4, 2});
  EXPECT_FALSE(near(model.predict(data)[0], model.predict(data)[1]));
  both.set_weights(weights);
  EXPECT_TRUE(near(model.predict(data)[0], model.predict(data)[1]));
}

TEST(RNN, AMaskedStepOfAFixedBatchIsNotComputed) {
  const Variable scale(floats({1}));
  const Lambda cell([&](Tensor step, Tensor sum) {
    const Tensor next = sum + scale / step;
    return Tensors{next, next};
  });
  const Tensor x = Input({.batch_shape = {2, 2, 1}});
  const Tensor y = RNN(cell, {.state_size = {1}})(Masking()(x));
  EXPECT_EQ(y.shape(), (Shape{2, 1}));
  const Model model(x, y);
  model.compile({.loss = losses::MeanAbsoluteError({"sum"})});
  EXPECT_TRUE(near(model.gradients(floats({2, 0, 4, 1}, {2, 2, 1}), column({0, 0})).at(scale),
                   floats({1.75})));
}

TEST(RNN, AFloat32CellTakesFloat64Steps) {
  const Dense add(1, {.use_bias = false, .kernel_initializer = "ones"});
  const Lambda cell([&](Tensor step, Tensor sum) {
    const Tensor next = add(ops::concatenate({step, sum}, 1));
    return Tensors{next, next};
  });
  const Tensor x = Input({.shape = {2, 1}, .dtype = float64});
  const Model model(x, RNN(cell, {.state_size = {1}})(x));
  EXPECT_TRUE(near(model.predict(floats({2, 3}, {1, 2, 1}))[0], column({5})));
}

TEST(RNN, ACellThatDoesNotFitItsStatesIsRefused) {
  const Tensor x = Input({None, 2});
  const auto cell = [](const Callable& function) { return Lambda(function); };
  EXPECT_TRUE(refuses(
      [&] {
        RNN(cell([](Tensor a, Tensor) { return a; }), {.state_size = {2}})
        (x);
      },
      {"output and 1 states"}));
  EXPECT_TRUE(refuses(
      [&] {
        RNN(cell([](Tensor a, Tensor) { return Tensors{a, a}; }), {.state_size = {5}})(x);
      },
      {"state 0", "(None, 5)", "(None, 2)"}));
  EXPECT_TRUE(refuses(
      [&] {
        RNN(cell([](Tensor a, Tensor b) { return Tensors{a, b}; }))
        (x);
      },
      {"state_size"}));
  EXPECT_TRUE(refuses(
      [&] {
        RNN(Dense(2))(Masking()(Input({2, 3, 4})));
      },
      {"mask", "(rows, steps)"}));
}

}  // namespace
}  // namespace switchyard::tests
