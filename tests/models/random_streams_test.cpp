// Random causal models, cut at random. SWITCHYARD_RANDOM_STREAMS sets how many.
#include <cstdlib>
#include <random>
#include <switchyard/layers/conv_lstm.hpp>
#include <switchyard/layers/einsum_dense.hpp>
#include <switchyard/saving.hpp>

#include "models/streams.hpp"

namespace switchyard::tests {
namespace {

class RandomCausalModel {
 public:
  static constexpr int width = 4;

  // With `looks_ahead`, one layer does, and is named "peeks".
  RandomCausalModel(unsigned seed, bool looks_ahead) : random_(seed) {
    set_random_seed(seed);
    rows_ = between(1, 3);
    length_ = between(5, 24);
    const Dim steps = one_in(3) ? Dim(length_) : None;
    const bool has_fixed_rows = one_in(5);
    const Dim rows = has_fixed_rows ? Dim(rows_) : None;
    const bool reads_tokens = one_in(2);
    const Tensor x = reads_tokens ? Input({.batch_shape = {rows, steps}, .dtype = int32})
                                  : Input({.batch_shape = {rows, steps, width}});
    route_ = has_fixed_rows ? batch_index() : row_index();
    speaker_ = Input({.batch_shape = {rows, 2}});
    inputs = {
        reads_tokens ? labels({rows_, length_}, 4, seed) : noise({rows_, length_, width}, seed),
        labels({has_fixed_rows ? 1 : rows_}, 2, seed), noise({rows_, 2}, seed + 1)};
    is_masked_ = reads_tokens && one_in(2);
    Tensor h = x;
    if (reads_tokens)
      h = Embedding(4, width, {.embeddings_initializer = "he_normal", .mask_zero = is_masked_})(x);
    const int blocks = between(1, 4);
    const int peeking = looks_ahead ? between(0, blocks - 1) : -1;
    for (int i = 0; i < blocks; ++i) {
      h = block(h, 2);
      if (i == peeking) h = one_in(4) ? branch(h, peek(), 1) : Tensor(peek()(h));
    }
    model = Model({x, route_, speaker_}, one_in(2) ? Tensors{h} : Tensors{h, summary(h)});
  }

  std::vector<int> pieces() {
    std::vector<int> sizes;
    const int most = between(1, 12);
    for (int left = static_cast<int>(length_); left > 0; left -= sizes.back())
      sizes.push_back(one_in(8) ? 0 : between(1, std::min(left, most)));
    return sizes;
  }

  Model model;
  std::vector<Array> inputs;
  std::string story;

 private:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  int kind(const char* name, int count) {
    const int chosen = between(0, count - 1);
    story += " " + std::string(name) + std::to_string(chosen);
    return chosen;
  }

  Tensor block(const Tensor& h, int depth) {
    switch (kind("block", depth > 0 ? 8 : 5)) {
      case 0: return apart(h);
      case 1: return window(h);
      case 2: return recurrence(h);
      case 3: return attention(h);
      case 4: return routed_tokens(h);
      case 5: return h + block(h, depth - 1);
      case 6: return block(block(h, depth - 1), depth - 1);
      default: return branch(h, Dense(width), depth);
    }
  }

  Tensor branch(const Tensor& h, const Layer& other, int depth) {
    return ops::switch_case(route_,
                            {[&] { return block(h, depth - 1); }, [&] { return other(h); }});
  }

  Tensor apart(const Tensor& h) {
    switch (kind("apart", 9)) {
      case 0: return Dense(width, "gelu")(LayerNormalization()(h));
      case 1: return ops::softmax(BatchNormalization()(h));
      case 2: return h * ops::expand_dims(Dense(width)(speaker_), 1);
      case 3: return learned_positions(length_, width)(h);
      case 4: return ops::rotary_embedding(h, {.interleaved = one_in(2)});
      case 5: return TimeDistributed(Sequential({Reshape({2, 2}), LSTM(width)}))(h);
      case 6: return Reshape({-1, width})(ops::softmax(Reshape({-1, 2, 2})(h)));
      case 7: return EinsumDense("abc,cd->abd", {None, width})(h);
      default: return ops::transpose(ops::tanh(ops::transpose(h, {2, 0, 1})), {1, 2, 0});
    }
  }

  Tensor window(const Tensor& h) {
    const int size = between(2, 4), dilation = between(1, 6), reach = (size - 1) * dilation;
    const int groups = 1 << between(0, 2);
    switch (kind("window", 8)) {
      case 0:
        return Conv1D(width, size,
                      {.padding = "causal", .dilation_rate = dilation, .groups = groups})(h);
      case 1:
        return DepthwiseConv1D(size, {.dilation_rate = dilation})(ZeroPadding1D({reach, 0})(h));
      case 2: return SeparableConv1D(width, size)(ZeroPadding1D({size - 1, 0})(h));
      case 3: return Conv1D(width, 2)(ops::tanh(Conv1D(width, size)(ZeroPadding1D({size, 0})(h))));
      case 4:
        return Cropping1D({0, reach})(
            Conv1D(width, size, {.dilation_rate = dilation})(ZeroPadding1D(reach)(h)));
      case 5:
        return MaxPooling1D(size,
                            {.strides = 1})(ops::pad(h, {{0, 0}, {size - 1, 0}, {0, 0}}, -9.0));
      case 6: {
        const Tensor start = ops::expand_dims(Dense(width)(speaker_), 1);
        return ops::concatenate({start, ops::slice(h, {{}, {{}, -1}})}, 1);
      }
      default: {
        const Tensor image =
            ops::pad(ops::expand_dims(h, 3), {{0, 0}, {size - 1, 0}, {1, 1}, {0, 0}});
        return ops::squeeze(Conv2D(1, {size, 3})(image), 3);
      }
    }
  }

  Tensor recurrence(const Tensor& h) {
    const bool zeroes = one_in(2);
    switch (kind("recurrence", 7)) {
      case 0: return LSTM(width, {.return_sequences = true, .zero_output_for_mask = zeroes})(h);
      case 1:
        return GRU(width, {.return_sequences = true})(h,
                                                      {.initial_state = {Dense(width)(speaker_)}});
      case 2: return SimpleRNN(width, {.return_sequences = true})(h);
      case 3:
        return RNN(LSTMCell(width), {.return_sequences = true, .zero_output_for_mask = zeroes})(h);
      case 4: return ops::tanh(ops::cumsum(h, 1));
      case 5: {
        const ConvLSTM1D layer(2, 2, {.padding = "same", .return_sequences = true});
        return Reshape({-1, width})(layer(Reshape({-1, 2, 2})(h)));
      }
      default: {
        const Dense mix(width, "tanh");
        const auto step = [&](Tensor state, Tensor turn, Tensor x) {
          const Tensor next = mix(state + x) + ops::cast(turn, float32) / 9;
          return Tensors{next, turn + 1, next};
        };
        return ops::scan(step, {Dense(width)(speaker_), ops::constant(0)}, {h}, {.axis = 1})
            .stacked[0];
      }
    }
  }

  Tensor attention(const Tensor& h) {
    // Without dropout, a masked step would take the mean of all values.
    MultiHeadAttentionOptions options{.dropout = is_masked_ ? 0.1 : 0};
    if (one_in(2)) options.sliding_window = between(1, 9);
    switch (kind("attention", 3)) {
      case 0: return causal_attention(MultiHeadAttention(2, between(1, 20), options))(h);
      case 1: return causal_attention(GroupQueryAttention(3, 4, 2, options))(h);
      default: {
        const Tensor memory = ops::expand_dims(speaker_, 2);
        return MultiHeadAttention(2, 3, {.dropout = options.dropout})(h, memory);
      }
    }
  }

  Tensor routed_tokens(const Tensor& h) {
    switch (kind("tokens", 4)) {
      case 0:
        return MixtureOfExperts({Dense(width), Dense(width, "tanh"), Dense(width)},
                                {.top_k = between(1, 2)})(h);
      case 1: {
        const Tensor index = ops::cast(ops::take(h, 0, 2) > 0.01, int32);
        return SwitchCase({Dense(width), Lambda([](Tensor x) { return -x; })}, {.per_token = true})(
            index, h);
      }
      case 2: {
        const Dense again(width, "tanh");
        return ops::fori_loop(0, between(1, 3), [&](Tensor, Tensor x) { return again(x); }, {h})[0];
      }
      default: {
        const Tensor tokens = ops::as_rows(ops::reshape(h, {-1, width}));
        const Tensor halved =
            ops::while_loop([](Tensor x) { return ops::max(ops::abs(x), 1) > 0.3; },
                            [](Tensor x) { return x / 2; }, {tokens}, {.maximum_iterations = 8})[0];
        return ops::reshape(halved, ops::shape(h));
      }
    }
  }

  // No size here is that of the steps.
  Tensor summary(const Tensor& h) {
    switch (kind("summary", 6)) {
      case 0: return LSTM(3, {.zero_output_for_mask = one_in(2)})(h);
      case 1: return RNN(GRUCell(3))(h);
      case 2: return Dense(2)(GlobalMaxPooling1D()(h));
      case 3: return ops::mean(h, {1, 2});
      case 4: return ops::sum(h, 1) / ops::cast(ops::shape(h)[1], float32);
      default: return ops::take(h, -1, 1);
    }
  }

  Layer peek() {
    const auto lambda = [](const Callable& function) {
      return Lambda(function, {.name = "peeks"});
    };
    const auto beside = [](const Layer& layer) {
      return Lambda([layer](Tensor x) { return x + ops::expand_dims(layer(x), 1); });
    };
    switch (kind("peek", 14)) {
      case 0: return Conv1D(width, between(2, 4), {.padding = "same", .name = "peeks"});
      case 1: return Bidirectional(GRU(2, {.return_sequences = true}), {.name = "peeks"});
      case 2: return LSTM(width, {.return_sequences = true, .go_backwards = true, .name = "peeks"});
      case 3:
        return RNN(GRUCell(width),
                   {.return_sequences = true, .go_backwards = true, .name = "peeks"});
      case 4: {
        const MultiHeadAttention all(2, 2, {.sliding_window = between(2, 30), .name = "peeks"});
        return Lambda([all](Tensor x) { return all(x, x); });
      }
      case 5: return beside(GlobalAveragePooling1D({.name = "peeks"}));
      case 6: return beside(GRU(width, {.name = "peeks"}));
      case 7: return GroupNormalization({.groups = 2, .name = "peeks"});
      case 8: return MaxPooling1D(3, {.strides = 1, .padding = "same", .name = "peeks"});
      case 9: return lambda([](Tensor x) { return ops::softmax(x, 1); });
      case 10: return lambda([](Tensor x) { return ops::flip(x, 1); });
      case 11: return lambda([](Tensor x) { return ops::roll(x, -1, 1); });
      case 12:
        return lambda([](Tensor x) {
          return ops::pad(ops::slice(x, {{}, {1}}), {{0, 0}, {0, 1}, {0, 0}});
        });
      default: return Sequential({ZeroPadding1D(1), Conv1D(width, 3)}, {.name = "peeks"});
    }
  }

  std::mt19937 random_;
  std::int64_t rows_, length_;
  Tensor route_, speaker_;
  bool is_masked_;
};

unsigned random_stream_count() {
  const char* given = std::getenv("SWITCHYARD_RANDOM_STREAMS");
  return given != nullptr ? static_cast<unsigned>(std::stoul(given)) : 150;
}

TEST(RandomStreams, EveryCutOfACausalModelGivesWhatPredictDoes) {
  for (unsigned seed = 0; seed < random_stream_count(); ++seed) {
    RandomCausalModel random(seed, false);
    SCOPED_TRACE("seed " + std::to_string(seed) + ":" + random.story);
    const auto check = [&] {
      const PredictorOptions options{.threads = seed % 5 == 0 ? 2 : 1, .updatable = seed % 7 == 0};
      EXPECT_NO_THROW(
          EXPECT_TRUE(streams_in_pieces(random.model, random.inputs, random.pieces(), options)));
    };
    seed % 4 == 0 ? on_reference_path(check) : check();
  }
}

TEST(RandomStreams, OneLayerThatLooksAheadIsRefusedByName) {
  for (unsigned seed = 0; seed < random_stream_count(); ++seed) {
    const RandomCausalModel random(seed, true);
    EXPECT_TRUE(refuses_to_stream(random.model, {"cannot stream", "\"peeks\""}))
        << "seed " << seed << ":" << random.story;
  }
}

}  // namespace
}  // namespace switchyard::tests
