#include <switchyard/layers/merging.hpp>
#include <switchyard/saving.hpp>

#include "models/streams.hpp"

namespace switchyard::tests {
namespace {

Layer causal_convolution(int dilation = 2) {
  return Conv1D(4, 3, {.padding = "causal", .dilation_rate = dilation});
}

// Every kind of state.
Sequential remembering(const MultiHeadAttentionOptions& attention = {}) {
  return Sequential({Dense(4), learned_positions(40, 4), causal_convolution(),
                     GRU(4, {.return_sequences = true}),
                     causal_attention(MultiHeadAttention(2, 3, attention))});
}

Model model_of_sequences(const Layer& layer, Dim steps = None) {
  const Tensor x = Input({steps, 2});
  return {x, layer(x)};
}

TEST(Streaming, ARunThatFailsChangesNothing) {
  const Tensor x = Input({None, 2});
  const Tensor route = row_index();
  const Model model({x, route}, SwitchCase({Dense(1)})(route, remembering()(x)));
  const std::vector<Array> good{noise({1, 9, 2}), ints({0}, {1, 1})};
  const Array want = model.predict(good);
  Predictor stream = model.predictor({.streaming = true, .max_steps = 5, .max_history = 9});
  run_piece(stream, good, 0, 5);
  EXPECT_TRUE(refuses(
      [&] {
        run_piece(stream, {noise({1, 9, 2}, 7), ints({5}, {1, 1})}, 0, 4);
      },
      {"5"}));
  EXPECT_TRUE(refuses([&] { run_piece(stream, good, 0, 5); }, {"max_history", "9"}));
  EXPECT_TRUE(refuses([&] { stream.run(1, 6); }, {"max_steps"}));
  EXPECT_TRUE(near(run_piece(stream, good, 5, 9)[0], steps_between(want, 5, 9)));
}

TEST(Streaming, AWindowMakesTheStreamEndlessOnEverySimdTarget) {
  const Model model = model_of_sequences(Sequential(
      {Dense(4), causal_attention(GroupQueryAttention(20, 4, 2, {.sliding_window = 530}))}));
  std::vector<int> pieces{100, 1, 70, 5, 100, 100, 100, 100, 1, 1, 66, 3, 100, 1, 2};
  for_each_simd_target([&] {
    EXPECT_TRUE(streams_in_pieces(model, {noise({1, 750, 2})}, pieces, {.max_history = 4}));
  });
}

TEST(Streaming, ACopyGoesOnFromWhereItsOriginalWas) {
  const Model model = model_of_sequences(remembering({.sliding_window = 3}));
  const Array x = noise({2, 14, 2});
  const Array other = noise({2, 14, 2}, 5);
  const Array want = steps_between(model.predict(x), 8, 12);
  Predictor original = model.predictor({.max_batch_size = 2, .streaming = true, .max_steps = 4});
  Predictor assigned = original;
  run_piece(assigned, {other}, 0, 3);
  run_piece(original, {x}, 0, 4);
  run_piece(original, {x}, 4, 8);
  Predictor copy = original;
  assigned = original;
  run_piece(original, {other}, 8, 12);
  EXPECT_TRUE(near(run_piece(copy, {x}, 8, 12)[0], want));
  EXPECT_TRUE(near(run_piece(assigned, {x}, 8, 12)[0], want));
  original.reset_states();
  EXPECT_TRUE(near(run_piece(original, {x}, 0, 4)[0], steps_between(model.predict(x), 0, 4)));
}

TEST(Streaming, StateInABranchAdvancesOnlyWhenThatBranchRuns) {
  for (const Tensor& route : {row_index(), batch_index()}) {
    const Tensor x = Input({None, 2});
    const Model model({x, route}, SwitchCase({remembering(), remembering()})(route, x));
    const std::array<std::vector<Array>, 2> feeds{
        std::vector{noise({1, 6, 2}, 1), ints({0}, {1, 1})},
        std::vector{noise({1, 6, 2}, 2), ints({1}, {1, 1})}};
    Predictor stream = model.predictor({.streaming = true, .max_steps = 2});
    for (int run = 0; run < 6; ++run) {
      const std::vector<Array>& feed = feeds[run % 2];
      const int begin = run / 2 * 2;
      EXPECT_TRUE(near(run_piece(stream, feed, begin, begin + 2)[0],
                       steps_between(model.predict(feed), begin, begin + 2)));
    }
  }
}

TEST(Streaming, EachRowHasItsOwnStateAndMayJoinLater) {
  const Sequential rows_apart({causal_convolution(), LSTM(4, {.return_sequences = true}),
                               causal_attention(MultiHeadAttention(1, 2))});
  const Model model = model_of_sequences(rows_apart);
  const Array x = noise({2, 4, 2});
  Predictor stream = model.predictor({.max_batch_size = 2, .streaming = true, .max_steps = 4});
  run_piece(stream, {noise({1, 3, 2}, 9)}, 0, 3);
  EXPECT_TRUE(near(run_piece(stream, {x}, 0, 4)[0].rows(1, 2), Array(model.predict(x)).rows(1, 2)));

  Predictor counting = model_of_sequences(remembering())
                           .predictor({.max_batch_size = 2, .streaming = true, .max_steps = 4});
  run_piece(counting, {x.rows(0, 1)}, 0, 3);
  EXPECT_TRUE(refuses([&] { run_piece(counting, {x}, 0, 1); }, {"must start together"}));
}

TEST(Streaming, AnEncodersOutputPassesWhole) {
  for (const auto& [steps, sources] :
       std::vector<std::pair<Dim, Dim>>{{None, None}, {None, 5}, {7, None}, {7, 5}, {7, 7}}) {
    const Tensor target = Input({steps, 2});
    const Tensor source = Input({sources, 3});
    const Tensor encoded = Bidirectional(GRU(2, {.return_sequences = true}))(source);
    const Tensor h =
        GRU(4, {.return_sequences = true})(target, {.initial_state = {GRU(4)(encoded)}});
    const Model model({target, source}, MultiHeadAttention(2, 2)(h, encoded));
    EXPECT_TRUE(streams_in_pieces(model, {noise({2, 7, 2}), noise({2, sources == 7 ? 7 : 5, 3})},
                                  {3, 1, 3}));
  }
}

TEST(Streaming, InputsThatGoSideBySideAreBothStreamed) {
  for (const Dim steps : {None, Dim(6)}) {
    const Tensor a = Input({.shape = {steps, 2}, .name = "a"});
    const Tensor b = Input({.shape = {steps, 2}, .name = "b"});
    const Model model({a, b}, causal_convolution()(a) * causal_convolution()(b));
    EXPECT_TRUE(streams_in_pieces(model, {noise({1, 6, 2}), noise({1, 6, 2}, 2)}, {2, 4}));
    const Conv1D centred(4, 3, {.padding = "same", .name = "centred"});
    EXPECT_TRUE(refuses_to_stream({{a, b}, causal_convolution()(a) * centred(b)}, {"centred"}));
    EXPECT_TRUE(refuses_to_stream({{a, b}, {causal_convolution()(a), centred(b)}}, {"centred"}));
    const Tensor decoded = GRU(2, {.return_sequences = true})(b, {.initial_state = {GRU(2)(a)}});
    EXPECT_TRUE(refuses_to_stream({{a, b}, centred(decoded)}, {"centred"}));

    EXPECT_TRUE(refuses_to_stream({{a, b}, GRU(2)(a) + GRU(2)(centred(b))}, {"centred"}));

    const auto after = [](const Tensor& first, const Tensor& second) {
      return GRU(2)(second, {.initial_state = {GRU(2)(first)}});
    };
    EXPECT_TRUE(Model({a, b}, after(a, b)).predictor({.streaming = true}).is_streamed("b"));
    const Model doubtful({a, b}, after(a, b) + after(b, a));
    EXPECT_TRUE(refuses_to_stream(doubtful, {"streamed_inputs"}));
    const Predictor told = doubtful.predictor({.streaming = true, .streamed_inputs = {"b"}});
    EXPECT_TRUE(told.is_streamed("b") && !told.is_streamed("a"));
  }
}

TEST(Streaming, AFileOfAFixedLengthStreams) {
  const Tensor x = Input({6, 2});
  const Tensor speaker = Input({3});
  const Tensor joined = Concatenate()(Tensors{x, RepeatVector(6)(speaker)});
  const Tensor h = Reshape({6, 4})(Reshape({6, 2, 2})(causal_convolution()(joined)));
  const TemporaryFolder folder;
  Model({x, speaker}, {h, h + ops::constant(noise({6, 4}))}).save(folder / "fixed.keras");
  const std::vector<Array> inputs{noise({2, 6, 2}), noise({2, 3})};
  const Model model = load_model(folder / "fixed.keras");
  EXPECT_TRUE(streams_in_pieces(model, inputs, {1, 3, 2}));

  // Only a table of positions ends with that length.
  const PredictorOptions options{.max_batch_size = 2, .streaming = true, .max_steps = 6};
  Predictor limited = model.predictor(options);
  run_piece(limited, inputs, 0, 6);
  EXPECT_TRUE(refuses([&] { run_piece(limited, inputs, 0, 1); }, {"6"}));
  Predictor endless = Model({x, speaker}, h).predictor(options);
  run_piece(endless, inputs, 0, 6);
  const Array again = run_piece(endless, inputs, 0, 6)[0];
  EXPECT_TRUE(near(steps_between(again, 4, 6), steps_between(model.predict(inputs)[0], 4, 6)));
}

TEST(Streaming, AStatefulLayerStartsFromItsState) {
  const Tensor x = Input({.batch_shape = {1, None, 2}});
  const Model model(x, LSTM(3, {.return_sequences = true, .stateful = true})(x));
  const Array sequence = noise({1, 6, 2});
  const Array from_zeros = model.predict(sequence);
  EXPECT_TRUE(streams_in_pieces(model, {sequence}, {2, 4}));
  Predictor stream = model.predictor({.streaming = true, .max_steps = 6});
  stream.reset_states();
  EXPECT_TRUE(near(run_piece(stream, {sequence}, 0, 6)[0], from_zeros));
}

TEST(Streaming, AFixedLengthOfOneStepStillRemembers) {
  const GRU recurrent(3, {.return_sequences = true});
  const Array x = noise({1, 3, 4});
  const std::vector<std::function<Tensor(Tensor)>> layouts{
      [](Tensor h) {
        return Reshape({-1, 2})(h);
      },
      [](Tensor h) {
        return UpSampling1D(2)(ops::slice(h, {{}, {}, {0, 2}}));
      }};
  for (const auto& layout : layouts) {
    const Tensor one = Input({1, 4});
    const Tensor any = Input({None, 4});
    const Array want = Model(any, recurrent(layout(any))).predict(x);
    Predictor stream = Model(one, recurrent(layout(one))).predictor({.streaming = true});
    for (int step = 0; step < 3; ++step)
      EXPECT_TRUE(near(run_piece(stream, {x}, step, step + 1)[0],
                       steps_between(want, 2 * step, 2 * step + 2)));
  }

  const Tensor one = Input({.batch_shape = {1, 1, 4}});
  const Sequential stateful(
      {one, LSTM(2, {.return_sequences = true, .stateful = true}), TimeDistributed(Dense(2))});
  Predictor stream = stateful.predictor({.streaming = true, .max_steps = 3});
  const Array got = run_piece(stream, {x}, 0, 3)[0];
  for (int step = 0; step < 3; ++step)
    EXPECT_TRUE(near(steps_between(got, step, step + 1),
                     stateful.predict(steps_between(x, step, step + 1))));
  EXPECT_TRUE(
      refuses_to_stream(Sequential({one, Flatten(), RepeatVector(1), GRU(2, {.stateful = true})}),
                        {"cannot stream"}));
}

TEST(Streaming, TakesLessCommonCausalModels) {
  const auto average = [](Tensor state, Tensor x) { return Tensors{state / 2 + x, state}; };
  const std::vector<std::pair<const char*, std::function<Tensor(Tensor)>>> cases{
      {"upsampled",
       [](Tensor x) { return remembering({.sliding_window = 5})(UpSampling1D(3)(x)); }},
      {"blocks",
       [](Tensor x) { return causal_convolution()(Conv1DTranspose(2, 2, {.strides = 2})(x)); }},
      {"frames",
       [](Tensor x) {
         return Conv3D(2, {1, 2, 1})(Reshape({-1, 2, 1, 1})(x));
       }},
      {"groups", [](Tensor x) { return TimeDistributed(GroupNormalization({.groups = 1}))(x); }},
      {"shape of a step",
       [&](Tensor x) {
         return ops::scan(average, {ops::zeros_like(ops::take(x, 0, 1))}, {x}, {.axis = 1})
             .stacked[0];
       }},
      {"shape inside", [&](Tensor x) {
         const auto zeros = [&] { return ops::zeros({ops::shape(x)[0], 2}); };
         const auto step = [&](Tensor state, Tensor y) { return average(state + zeros(), y); };
         return ops::scan(step, {zeros()}, {x}, {.axis = 1}).stacked[0];
       }}};
  const Array sequences = noise({2, 7, 2});
  for (const auto& [name, function] : cases) {
    for (const Dim steps : {None, Dim(7)}) {
      const Tensor x = Input({steps, 2});
      const Model model(x, function(x));
      EXPECT_NO_THROW(EXPECT_TRUE(near(model.predict(sequences, {.stream_steps = 3}),
                                       model.predict(sequences), 1e-4))
                      << name)
          << name;
    }
  }
}

TEST(Streaming, AMaskedStepThatWouldAverageAllValuesThrows) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32});
  const Tensor h = Embedding(4, 4, {.mask_zero = true})(ids);
  const Model model(ids,
                    MultiHeadAttention(1, 2, {.name = "mha"})(h, h, {.use_causal_mask = true}));
  EXPECT_TRUE(streams_in_pieces(model, {ints({1, 3, 2}, {1, 3})}, {2, 1}));
  EXPECT_TRUE(refuses(
      [&] {
        streams_in_pieces(model, {ints({1, 3, 0}, {1, 3})}, {2, 1});
      },
      {"\"mha\"", "step 2 is masked"}));
}

TEST(Streaming, ALongSumKeepsGrowing) {
  const Model model = model_of_sequences(GlobalAveragePooling1D());
  Predictor stream = model.predictor({.streaming = true, .max_steps = 1});
  stream.input<float>(0)[0] = 1 << 25;
  stream.run();
  stream.input<float>(0)[0] = 1;
  for (int step = 1; step < 1024; ++step) stream.run();
  EXPECT_NEAR(stream.output<float>(0)[0], (1 << 15) + 1023.0 / 1024, 0.01);
}

TEST(Streaming, RefusesWhatNoPieceCanGive) {
  const auto named = [](const Callable& function) { return Lambda(function, {.name = "odd"}); };
  const LSTM again(2, {.return_sequences = true, .name = "odd"});
  const std::vector<std::pair<Layer, std::string>> cases{
      {Conv1D(2, 3, {.name = "odd"}), "padding in front"},
      {Conv1D(2, 2, {.strides = 2, .padding = "causal", .name = "odd"}), "stride"},
      {ZeroPadding1D({1, 0}, {.name = "odd"}), "in front"},
      {Cropping1D({0, 1}, {.name = "odd"}), "last steps"},
      {Sequential({ZeroPadding1D(1, {.name = "odd"}), Conv1D(2, 3), Cropping1D({0, 1}),
                   ZeroPadding1D({1, 0})}),
       "at the end"},
      {named([](Tensor x) {
         return ops::tile(x, {1, 2, 1});
       }),
       "more than once"},
      {named([](Tensor x) {
         const auto add = [](Tensor sum, Tensor y) { return sum + y; };
         const Tensor first = ops::take(x, 0, 1);
         const Tensor lengths = ops::ones({ops::shape(x)[0]}, int32);
         return ops::scan(add, {ops::zeros_like(first)}, {x}, {.axis = 1, .row_lengths = lengths})
             .carried[0];
       }),
       "row_lengths"},
      {Conv1DTranspose(2, 3, {.padding = "same", .name = "odd"}), "over those of others"},
      {named([](Tensor x) { return ops::take(x, 0, 1); }), "picks steps"},
      {named([](Tensor x) { return x / ops::cast(ops::shape(x)[1], float32); }), "whole sequence"},
      {named([](Tensor x) { return x + ops::random_normal({2}); }), "draws once"},
      {named([](Tensor x) {
         return ops::tril(ops::matmul(x, ops::transpose(x, {0, 2, 1})));
       }),
       "keeps no cache"},
      {named([](Tensor x) {
         return ops::cond(
             ops::sum(x) > 0, [&] { return x; }, [&] { return -x; });
       }),
       "whole sequence"},
      {Lambda([&](Tensor x) {
         return ops::fori_loop(0, 2, [&](Tensor, Tensor h) { return again(h); }, {x})[0];
       }),
       "inside a loop"}};
  for (const auto& [layer, reason] : cases)
    EXPECT_TRUE(refuses_to_stream(model_of_sequences(layer), {"\"odd\"", reason}));
  const Sequential flattened({Flatten(), Dense(2, {.name = "odd"})});
  EXPECT_TRUE(refuses_to_stream(model_of_sequences(flattened, 5), {"\"odd\""}));

  const Model model = model_of_sequences(Dense(1));
  EXPECT_TRUE(refuses([&] { model.predictor().run(1, 1); }, {".streaming"}));
  EXPECT_TRUE(
      refuses([&] { model.predictor({.streaming = true, .max_steps = 0}); }, {"max_steps"}));
  EXPECT_TRUE(
      refuses([&] { model.predictor({.streaming = true, .streamed_inputs = {"y"}}); }, {"\"y\""}));
}

TEST(Streaming, PredictCanCutSequencesIntoPieces) {
  const Tensor x = Input({None, None, 2});
  const Tensor h = remembering()(ops::max(Conv2D(2, {1, 2})(x), 2));
  const Model model(x, {h, ops::transpose(h, {0, 2, 1}), ops::reshape(h, {-1, 2}), GRU(3)(h)});
  const Array sequences = noise({5, 11, 3, 2});
  const Outputs want = model.predict(sequences);
  for (const int steps : {1, 4, 50}) {
    const Outputs got = model.predict(sequences, {.batch_size = 2, .stream_steps = steps});
    for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(near(got[i], want[i])) << i;
  }
  EXPECT_EQ(model.predict(sequences.rows(0, 0), {.stream_steps = 2})[0].size(), 0);

  const Sequential stateful({Input({.batch_shape = {2, None, 2}}), LSTM(2, {.stateful = true})});
  const Array batches = noise({4, 5, 2});
  const Array first = stateful.predict(batches), second = stateful.predict(batches);
  stateful.reset_states();
  EXPECT_TRUE(near(stateful.predict(batches, {.stream_steps = 2}), first));
  EXPECT_TRUE(near(stateful.predict(batches, {.stream_steps = 2}), second));
}

}  // namespace
}  // namespace switchyard::tests
