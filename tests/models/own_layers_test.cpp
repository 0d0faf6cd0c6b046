// Layers written with the public headers alone, against the built-in ones.
#include <switchyard/layers.hpp>
#include <switchyard/predictor.hpp>

#include "models/saved_files.hpp"

namespace switchyard::tests {
namespace {

class OwnConv2D : public LayerImpl {
  void build(const std::vector<Shape>& shapes) override {
    kernel_ = add_weight({.shape = {3, 2, shapes[0][-1] / 2, 4}, .name = "kernel"});
    bias_ = add_weight({.shape = {4}, .name = "bias"});
  }
  Tensors call(const Tensors& inputs) override {
    return {ops::relu(ops::conv(inputs[0], kernel_, {2, 1}, "same") + bias_)};
  }

  Variable kernel_, bias_;
};

class OwnMaxPooling : public LayerImpl {
  Tensors call(const Tensors& inputs) override { return {ops::max_pool(inputs[0], 2)}; }
};

class OwnBatchNormalization : public LayerImpl {
  void build(const std::vector<Shape>& shapes) override {
    const Shape shape{shapes[0][-1]};
    gamma_ = add_weight({.shape = shape, .name = "gamma"});
    beta_ = add_weight({.shape = shape, .name = "beta"});
    mean_ = add_weight({.shape = shape, .trainable = false, .name = "mean"});
    variance_ = add_weight({.shape = shape, .trainable = false, .name = "variance"});
  }
  Tensors call(const Tensors& inputs) override {
    const auto by_batch = [&] {
      const auto batch = ops::normalize_batch(inputs[0], gamma_, beta_);
      const Tensor y = with_update(batch.y, mean_, batch.mean, 0.5);
      return with_update(y, variance_, batch.variance, 0.5);
    };
    const auto by_history = [&] {
      return (inputs[0] - mean_) * (ops::rsqrt(variance_ + 1e-3) * gamma_) + beta_;
    };
    return {ops::cond(ops::training(), by_batch, by_history)};
  }

  Variable gamma_, beta_, mean_, variance_;
};

class OwnMasking : public LayerImpl {
  Tensors call(const Tensors& inputs) override {
    return {with_mask(inputs[0], ops::any(inputs[0] != 0, -1))};
  }
};

class OwnAverageOfSteps : public LayerImpl {
  Tensors call(const Tensors& inputs) override {
    const Tensor valid = ops::cast(ops::expand_dims(mask_of(inputs[0]), -1), float32);
    return {ops::sum(inputs[0] * valid, 1) / ops::sum(valid, 1)};
  }
};

class OwnStatefulRNN : public LayerImpl {
  void build(const std::vector<Shape>& shapes) override {
    kernel_ = add_weight({.shape = {shapes[0][-1], 3}, .name = "kernel"});
    recurrent_ = add_weight({.shape = {3, 3}, .name = "recurrent"});
    state_ = add_weight(
        {.shape = {shapes[0][0], 3}, .initializer = "zeros", .trainable = false, .name = "state"});
  }
  Tensors call(const Tensors& inputs) override {
    Tensor h = state_;
    for (int step = 0; step < inputs[0].shape()[1]; ++step) {
      const Tensor x = ops::squeeze(ops::slice(inputs[0], {{}, {step, step + 1}}), 1);
      h = ops::tanh(ops::matmul(x, kernel_) + ops::matmul(h, recurrent_));
    }
    return {with_state(h, state_, h)};
  }

  Variable kernel_, recurrent_, state_;
};

// Gives the input of two runs ago.
class Delay : public LayerImpl {
  void build(const std::vector<Shape>& shapes) override {
    newer_ = add_weight({.shape = shapes[0], .initializer = "zeros", .trainable = false});
    older_ = add_weight({.shape = shapes[0], .initializer = "zeros", .trainable = false});
  }
  Tensors call(const Tensors& inputs) override {
    return {with_state(with_state(older_, newer_, inputs[0]), older_, newer_)};
  }

  Variable newer_, older_;
};

Array by_predictor(Predictor& predictor, const Array& x) {
  std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
  predictor.run(x.shape()[0]);
  const auto y = predictor.output<float>(0);
  return floats({y.begin(), y.end()}, predictor.output_shape(0));
}

// `own` may have states as further weights, after those of `builtin`.
void expect_alike(const Model& own, const Model& builtin, const Array& x) {
  std::vector<Array> weights = own.get_weights();
  std::ranges::copy(builtin.get_weights(), weights.begin());
  own.set_weights(weights);
  const auto compare = [&](const Model& model) {
    for (const Model& each : {model, builtin}) each.reset_states();
    Predictor predictor = model.predictor({.max_batch_size = x.shape()[0]});
    Array want;
    for (int run = 0; run < 2; ++run) {
      want = builtin.predict(x);
      EXPECT_TRUE(near(model.predict(x), want));
      EXPECT_TRUE(near(by_predictor(predictor, x), want));
    }
    for (const Model& each : {model, builtin}) {
      each.compile({.optimizer = "sgd", .loss = "mse"});
      for (unsigned step = 0; step < 3; ++step) each.train_on_batch(x, noise(want.shape(), step));
    }
    const std::vector<Array> trained = builtin.get_weights();
    for (std::size_t i = 0; i < trained.size(); ++i)
      EXPECT_TRUE(near(model.get_weights()[i], trained[i])) << "weight " << i;
    EXPECT_TRUE(near(model.predict(x), builtin.predict(x)));
  };
  compare(own);
  compare(reloaded(own));
}

Sequential own_block() {
  return Sequential(
      {make_layer<OwnConv2D>(), make_layer<OwnMaxPooling>(), make_layer<OwnBatchNormalization>()});
}

Sequential builtin_block() {
  return Sequential(
      {Conv2D(4, {3, 2}, {.strides = {2, 1}, .padding = "same", .groups = 2, .activation = "relu"}),
       MaxPooling2D(), BatchNormalization({.momentum = 0.5})});
}

TEST(OwnLayers, ConvolvePoolAndNormalize) {
  expect_alike(Sequential({Input({8, 6, 4}), own_block()}),
               Sequential({Input({8, 6, 4}), builtin_block()}), noise({6, 8, 6, 4}));
}

TEST(OwnLayers, SeeOnlyTheRowsOfTheirBranch) {
  const auto routed = [](const Layer& block) {
    const Tensor x = Input({8, 6, 4});
    const Tensor corner = ops::sum(ops::slice(x, {{}, {0, 1}, {0, 1}, {0, 1}}), {1, 2, 3});
    return Model(x, ops::cond(
                        corner > 0, [&] { return block(x); },
                        [&] {
                          return ops::average_pool(x, {4, 2});
                        }));
  };
  Array x = noise({6, 8, 6, 4});
  for (const int taken : {0, 3}) {
    for (int row = 0; row < 6; ++row) x.mutable_values<float>()[row * 192] = row < taken ? 1 : -1;
    expect_alike(routed(own_block()), routed(builtin_block()), x);
  }
}

TEST(OwnLayers, GiveAndReadMasks) {
  Array x = noise({3, 4, 2});
  std::fill_n(x.mutable_values<float>().begin() + 4, 6, 0.F);
  const auto model = [](const Layer& masking, const Layer& average) {
    return Sequential({Input({4, 2}), masking, Dense(3, "sigmoid"), average});
  };
  expect_alike(model(make_layer<OwnMasking>(), GlobalAveragePooling1D()),
               model(Masking(), GlobalAveragePooling1D()), x);
  expect_alike(model(Masking(), make_layer<OwnAverageOfSteps>()),
               model(Masking(), GlobalAveragePooling1D()), x);
}

TEST(OwnLayers, CarryAState) {
  const auto model = [](const Layer& layer) {
    return Sequential({Input({.batch_shape = {2, 3, 4}}), layer});
  };
  expect_alike(model(make_layer<OwnStatefulRNN>()),
               model(SimpleRNN(3, {.use_bias = false, .stateful = true})), noise({2, 3, 4}));
}

TEST(OwnLayers, ReadEveryStateAsItWasBeforeTheRun) {
  const Sequential built({Input({.batch_shape = {1, 1}}), make_layer<Delay>()});
  for (const Model& model : {reloaded(built), Model(built)}) {
    Predictor predictor = model.predictor();
    for (const float run : {1.F, 2.F, 3.F, 4.F}) {
      const Array x = floats({run}, {1, 1}), want = floats({std::max(run - 2, 0.F)}, {1, 1});
      EXPECT_TRUE(near(model.predict(x), want));
      EXPECT_TRUE(near(by_predictor(predictor, x), want));
    }
  }
}

TEST(OwnLayers, KeepTheirStatesInAFile) {
  const Sequential model({Input({.batch_shape = {1, 50'000}}), make_layer<Delay>()});
  const Array first = noise({1, 50'000}), second = noise({1, 50'000}, 2);
  for (const Array& x : {first, second}) (void)model.predict(x);
  EXPECT_TRUE(near(reloaded(model).predict(second), first));
}

TEST(LayerOps, SaveAndLoadOutsideALayer) {
  const Tensor x = Input({None, 6, 2});
  const Tensor kernel = ops::constant(noise({2, 2, 2, 2}));
  const Array data = noise({3, 5, 6, 2});
  for (const Tensor& y :
       {ops::conv(x, kernel), ops::conv_transpose(x, kernel, 2), ops::max_pool(x, 2),
        ops::average_pool(x, 2, 1, "same"), ops::layer_normalization(x),
        ops::layer_normalization(x, {}, {}, {2, 3}), ops::normalize_batch(x).y}) {
    const Model model(x, y);
    EXPECT_TRUE(near(reloaded(model).predict(data), model.predict(data)));
  }
}

TEST(LayerOps, RefuseBadSettings) {
  const Tensor x = Input({6, 6, 3});
  const Tensor kernel = ops::ones({2, 2, 3, 1});
  EXPECT_TRUE(refuses([&] { ops::conv(x, ops::ones({2, 2, 2, 2})); }, {"2 channels"}));
  EXPECT_TRUE(refuses([&] { ops::conv(x, kernel, {1, 1, 1}); }, {"strides", "3 numbers"}));
  EXPECT_TRUE(refuses([&] { ops::conv(x, kernel, 1, "full"); }, {"padding", "full"}));
  EXPECT_TRUE(refuses([&] { ops::conv(x, kernel, 1, "causal"); }, {"sequence"}));
  EXPECT_TRUE(refuses([&] { ops::max_pool(x, {}); }, {"pool_size"}));
  EXPECT_TRUE(refuses([&] { ops::layer_normalization(x, ops::ones({2})); }, {"weights"}));
}

TEST(LayerOps, AGroupedLayerTakesFreeChannelsOnceBuilt) {
  const Layer layer = Conv1D(4, 2, {.groups = 2});
  const Sequential fixed({Input({5, 4}), layer}), free({Input({5, None}), layer});
  EXPECT_TRUE(near(free.predict(noise({2, 5, 4})), fixed.predict(noise({2, 5, 4}))));
}

}  // namespace
}  // namespace switchyard::tests
