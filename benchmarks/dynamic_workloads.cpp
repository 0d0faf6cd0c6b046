// The workloads of peers/dynamic/README.md.
#include <algorithm>
#include <random>
#include <switchyard/layers.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>

#include "workloads.hpp"

namespace benchmarks {
namespace {

namespace ops = sy::ops;
using namespace sy::layers;
using sy::Tensor;

constexpr int pool = 64;
constexpr int rows = 256;
constexpr int most_turns = 32;

// Calls cycle through `feeds`.
Step train(const Net& net, const std::vector<std::vector<sy::Array>>& feeds, const sy::Array& y) {
  net.compile();
  return [=, model = net.model, step = std::size_t{0}]() mutable {
    sy::set_num_threads(2);
    model.train_on_batch(feeds[step++ % feeds.size()], y);
  };
}

sy::Layer norm() { return LayerNormalization({.epsilon = 1e-5}); }

Step halting(bool trains) {
  const Net net = halting_net();
  std::mt19937 engine(std::random_device{}());
  std::vector<std::vector<sy::Array>> feeds;
  for (const sy::Array features = net.features(rows); feeds.size() < pool;) {
    sy::Array counts = sy::Array::zeros({rows}, sy::int32);
    for (int& count : counts.mutable_values<int>())
      count = std::min(most_turns, 1 + std::geometric_distribution(0.25)(engine));
    feeds.push_back({features, counts});
  }
  if (trains) return train(net, feeds, integers(rows, net.classes));
  sy::Predictor predictor = net.model.predictor({.max_batch_size = rows, .threads = 2});
  std::ranges::copy(feeds[0][0].values<float>(), predictor.input<float>(0).begin());
  return [=, step = std::size_t{0}]() mutable {
    std::ranges::copy(feeds[step++ % pool][1].values<int>(), predictor.input<int>(1).begin());
    predictor.run(rows);
  };
}

Net gated_cell() {
  const Tensor step = sy::Input({32}), state = sy::Input({128});
  const sy::Tensors z = ops::split(norm()(Dense(256)(ops::concatenate({step, state}, 1))), 2, 1);
  const Tensor gate = ops::sigmoid(z[0]);
  const Tensor next = gate * state + (1 - gate) * ops::tanh(z[1]);
  const RNN recurrent(sy::Model({step, state}, {next, next}), {.state_size = {128}});
  return {sy::Sequential({sy::Input({100, 32}), recurrent, Dense(2)}), 2};
}

Step embedding() {
  constexpr int ids = 1'000'000;
  const Net net{sy::Sequential({sy::Input({.shape = {8}, .dtype = sy::int32}),
                                Embedding(ids, 32, {.sparse = true}), Flatten(), Dense(128, "relu"),
                                Dense(2)}),
                2};
  std::vector<std::vector<sy::Array>> feeds;
  while (feeds.size() < pool) feeds.push_back({integers(rows * 8, ids).reshape({rows, 8})});
  return train(net, feeds, integers(rows, net.classes));
}

constexpr int vocabulary = 256;

sy::Model experts_language_model() {
  constexpr int width = vocabulary;
  const auto table = [] {
    return Embedding(width, width,
                     {.embeddings_initializer = sy::initializers::RandomNormal({.stddev = 1})});
  };
  const Tensor ids = sy::Input({.shape = {sy::None}, .dtype = sy::int32});
  Tensor h = table()(ids) + table()(ops::arange(ops::shape(ids)[1]));
  for (int block = 0; block < 4; ++block) {
    const Tensor normed = norm()(h);
    h = h + MultiHeadAttention(4, 64)(normed, normed, {.use_causal_mask = true});
    std::vector<sy::Layer> experts;
    while (experts.size() < 8)
      experts.push_back(sy::Sequential({Dense(512, "gelu"), Dense(width)}));
    h = h + MixtureOfExperts(experts, {.balance_loss_weight = 0})(norm()(h));
  }
  return {ids, Dense(width)(norm()(h))};
}

Step train_language_model() {
  const auto tokens = [] { return integers(8 * 128, vocabulary).reshape({8, 128}); };
  return train({experts_language_model()}, {{tokens()}}, tokens());
}

// One call in 128 also reads the prompt again, which the median leaves out.
Step decode() {
  constexpr int prompt = 128;
  return [stream = experts_language_model().predictor(
              {.streaming = true, .max_steps = prompt, .max_history = 2 * prompt}),
          text = integers(2 * prompt, vocabulary), call = std::size_t{0}]() mutable {
    if (call % prompt == 0) {
      stream.reset_states();
      std::ranges::copy(text.values<int>().first(prompt), stream.input<int>(0).begin());
      stream.run(1, prompt);
    }
    stream.input<int>(0)[0] = text.values<int>()[prompt + call++ % prompt];
    stream.run(1, 1);
  };
}

Tensor dilated_stack(const Tensor& x) {
  Tensor h = Conv1D(16, 1)(x);
  for (int dilation = 1; dilation <= 512; dilation *= 2) {
    h += Conv1D(16, 1)(
        Conv1D(16, 3, {.padding = "causal", .dilation_rate = dilation, .activation = "tanh"})(h));
  }
  return h;
}

Tensor small_lstm(const Tensor& x) { return LSTM(32, {.return_sequences = true})(x); }

constexpr int block = 64;

sy::Model audio_effect(Tensor (*network)(const Tensor&)) {
  const Tensor x = sy::Input({sy::None, 1});
  return {x, Dense(1)(network(x))};
}

Step process_audio(Tensor (*network)(const Tensor&)) {
  return [stream = audio_effect(network).predictor({.streaming = true, .max_steps = block}),
          samples = sy::initializers::RandomNormal({.stddev = 1})({pool, block}),
          call = std::size_t{0}]() mutable {
    std::ranges::copy(samples.values<float>().subspan(call++ % pool * block, block),
                      stream.input<float>(0).begin());
    stream.run(1, block);
  };
}

}  // namespace

Net halting_net(bool masks) {
  const Tensor x = sy::Input({64});
  const Tensor turns = sy::Input({.shape = {}, .dtype = sy::int32});
  const sy::Sequential layers({Dense(256, "relu"), Dense(128)});
  const auto goes_on = [&](Tensor, Tensor left) { return masks ? ops::any(left > 0) : left > 0; };
  const auto turn = [&](Tensor h, Tensor left) {
    const Tensor next = h + 0.1 * layers(h);
    return sy::Tensors{masks ? ops::where(ops::expand_dims(left > 0, 1), next, h) : next, left - 1};
  };
  const sy::Tensors end = ops::while_loop(goes_on, turn, {Dense(128, "relu")(x), turns},
                                          {.maximum_iterations = most_turns});
  return {sy::Model({x, turns}, Dense(10)(end[0]))};
}

std::vector<Workload> dynamic_workloads() {
  return {{"halting_predict", [] { return halting(false); }},
          {"halting_train", [] { return halting(true); }},
          {"cell_predict_1", [] { return make_step(gated_cell(), 1, false, 1); }},
          {"cell_train", [] { return make_step(gated_cell(), 32, true, 2); }},
          {"embedding_train", embedding},
          {"experts_lm_train", train_language_model},
          {"experts_lm_decode_1", decode},
          {"stream_lstm_1", [] { return process_audio(small_lstm); }},
          {"stream_conv_1", [] { return process_audio(dilated_stack); }}};
}

std::vector<Served> dynamic_models_on_one_thread() {
  return {{"cell_predict_1", gated_cell().model},
          {"experts_lm_decode_1", experts_language_model(), 1},
          {"stream_lstm_1", audio_effect(small_lstm), block},
          {"stream_conv_1", audio_effect(dilated_stack), block}};
}

}  // namespace benchmarks
