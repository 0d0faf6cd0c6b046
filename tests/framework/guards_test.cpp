// Work that only one branch uses runs only on that branch's rows.
#include <switchyard/layers/attention.hpp>
#include <switchyard/layers/embedding.hpp>
#include <switchyard/layers/pooling.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/layers/sequences.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

using namespace ops;

void on_both_paths(const std::function<void()>& check) {
  check();
  on_reference_path(check);
}

// The kernel after one step on sqrt(h) where h > 0, with `between` after the root.
double kernel_after_a_guarded_step(const std::function<Tensor(const Tensor&)>& between,
                                   bool has_a_gradient_output = false) {
  const Tensor x = Input({1});
  const Dense scale(1, {.use_bias = false, .kernel_initializer = "ones"});
  const Tensor h = scale(x);
  const Tensor root = between(ops::sqrt(h));
  Tensors outputs{cond(
      h > 0, [&] { return root; }, [&] { return h; })};
  if (has_a_gradient_output) outputs.push_back(gradients(x * x, {x})[0]);
  const Model model(x, outputs);
  model.compile({.optimizer = "sgd", .loss = {{model.output_names()[0], "mse"}}});
  model.train_on_batch(column({4, -1}), column({0, 0}));
  return snapshot(scale)[0];
}

TEST(Guard, HoldsThroughNoiseAndBesideAGradient) {
  on_both_paths([] {
    const auto same = [](const Tensor& x) { return x; };
    EXPECT_NEAR(kernel_after_a_guarded_step(same), 0.97, 1e-6);
    EXPECT_NEAR(kernel_after_a_guarded_step(same, true), 0.97, 1e-6);
    for (const Layer& noise :
         std::vector<Layer>{Dropout(0.1), GaussianNoise(0.1), GaussianDropout(0.1),
                            Dropout(0.1, {.noise_shape = Shape{None, 1}})})
      EXPECT_TRUE(std::isfinite(kernel_after_a_guarded_step(noise))) << noise.name();
  });
}

struct Reader {
  const char* name;
  std::function<Tensor(const Tensor&)> read;  // From (rows, steps, 4) to (rows, 4).
};

std::vector<Reader> readers() {
  const auto pooled = [](const Tensor& x) { return GlobalAveragePooling1D()(x); };
  return {
      {"LSTM", LSTM(4)},
      {"GRU with dropout", GRU(4, {.dropout = 0.2, .recurrent_dropout = 0.2})},
      {"Bidirectional", Bidirectional(SimpleRNN(2))},
      {"attention",
       [=](const Tensor& x) {
         return pooled(MultiHeadAttention(2, 3, {.dropout = 0.1})(x, x, {.use_causal_mask = true}));
       }},
      {"LayerNormalization", [=](const Tensor& x) { return pooled(LayerNormalization()(x)); }},
      {"SpatialDropout1D", [=](const Tensor& x) { return pooled(SpatialDropout1D(0.3)(x)); }},
      {"TimeDistributed",
       [=](const Tensor& x) {
         return pooled(TimeDistributed(Sequential({Dense(4), Dropout(0.2)}))(x));
       }},
      {"experts",
       [=](const Tensor& x) {
         return pooled(MixtureOfExperts({Dense(4), Dense(4), Dense(4)},
                                        {.top_k = 2, .balance_loss_weight = 0})(x));
       }},
      {"a conditional",
       [=](const Tensor& x) {
         const Tensor h = pooled(x);
         return cond(
             sum(h, 1) > 0, [&] { return h * 2; }, [&] { return ops::tanh(h); });
       }},
  };
}

// Ids of -1 would make the Embedding throw. The guarded rows must be what the unguarded model
// gives, with the same draws.
void check_guarded_ids(const Reader& reader, const Shape& steps, bool masks) {
  const Tensor ids = Input({.shape = steps, .dtype = int32});
  const Tensor read = reader.read(Embedding(10, 4, {.mask_zero = masks})(ids));
  const Model whole(ids, read);
  const Model guarded(
      ids, cond(
               min(ids, 1) >= 0, [&] { return read; }, [&] { return zeros_like(read); }));
  const Array valid = ints({1, 1, 1, 1, 2, 0, 1, 1, 1, 4, 5, 6}, {4, 3});
  const Array mixed = ints({-1, -1, -1, 1, 2, 0, -1, 3, -1, 4, 5, 6}, {4, 3});
  for (const bool training : {false, true}) {
    whole.set_random_seed(3);
    guarded.set_random_seed(3);
    const Array want = whole.predict(valid, {.training = training});
    const Array got = guarded.predict(mixed, {.training = training});
    for (const int row : {1, 3}) EXPECT_TRUE(near(got.rows(row, row + 1), want.rows(row, row + 1)));
    EXPECT_TRUE(near(got.rows(2, 3), Array::zeros({1, 4})));
  }
  guarded.compile({.loss = "mse"});
  EXPECT_EQ(guarded.gradients(mixed, noise({4, 4})).size(), guarded.weights().size());
}

TEST(Guard, HoldsThroughEveryLayerThatTreatsRowsApart) {
  on_both_paths([] {
    for (const Shape& steps : {Shape{3}, Shape{None}}) {
      for (const bool masks : {false, true}) {
        for (const Reader& reader : readers()) {
          SCOPED_TRACE(reader.name + to_string(steps) + (masks ? " with a mask" : ""));
          EXPECT_NO_THROW(check_guarded_ids(reader, steps, masks));
        }
      }
    }
  });
}

TEST(Guard, HoldsWhereAnotherBranchAsksForAFreeShape) {
  const Tensor ids = Input({.shape = {None}, .dtype = int32});
  const Tensor embedded = Embedding(5, 2, {.mask_zero = true})(ids);
  const Array mixed = ints({1, 2, 3, 4, -1, 2}, {2, 3});
  for (const Tensor& read : {embedded, LSTM(2, {.return_sequences = true})(embedded),
                             TimeDistributed(Dense(2))(embedded) + embedded,
                             MultiHeadAttention(2, 2)(embedded, embedded)}) {
    const Array want = Model(ids, read).predict(mixed.rows(0, 1));
    for (const Tensor& blank : {zeros_like(read), zeros(shape(read))}) {
      const Tensor y = cond(
          min(ids, 1) >= 0, [&] { return read; }, [&] { return blank; });
      const Array got = Model(ids, y).predict(mixed);
      EXPECT_TRUE(near(got.rows(0, 1), want));
      EXPECT_TRUE(near(got.rows(1, 2), Array::zeros({1, 3, 2})));
    }
  }
}

TEST(Guard, DoesNotTakeAFreeSizeFromOneThatBroadcasts) {
  const Tensor a = Input({None});
  const Tensor b = Input({None});
  const Tensor both = a + b;
  const Model model({a, b},
                    cond(
                        sum(a, 1) > 0, [&] { return both; }, [&] { return ones_like(both); }));
  EXPECT_TRUE(near(model.predict({column({1, -1}), floats({1, 2, 3, 4}, {2, 2})}),
                   floats({2, 3, 1, 1}, {2, 2})));
}

TEST(Guard, HoldsThroughAnAddedLossWhenPredicting) {
  const Tensor ids = Input({.shape = {}, .dtype = int32});
  const Tensor read = Dense(1, {.activity_regularizer = "l2"})(Embedding(5, 2)(ids));
  const Model model(ids, cond(
                             ids >= 0, [&] { return read; }, [&] { return ones_like(read); }));
  const Array got = model.predict(ints({2, -1}, {2}));
  EXPECT_EQ(got.rows(1, 2).item<float>(), 1);
}

TEST(Guard, HoldsThroughALoopThatCountsRowsAndHasWorkToHoist) {
  const Tensor x = Input({1});
  const Tensor turns = Input({.batch_shape = {1}, .dtype = int32});
  const Tensor looked_up = take(constant(floats({10, 20, 30})), cast(x, int32), 0);
  const auto turn = [&](Tensor, Tensor sum) { return reshape(sum + abs(x), {shape(x)[0], 1}); };
  const Tensor work = fori_loop(0, turns[0], turn, {looked_up})[0];
  const Model model({x, turns}, cond(
                                    x >= 0, [&] { return work; }, [&] { return x; }));
  EXPECT_TRUE(near(model.predict({column({1, -7, 2}), ints({2})}), column({22, -7, 34})));
}

TEST(Guard, ALongChainOfThemStaysShallow) {
  constexpr int length = 1000;
  const Tensor x = Input({1});
  Tensor total = x;
  for (int i = 0; i < length; ++i)
    total = cond(
        x > 0, [&] { return total + 1; }, [&] { return x; });
  EXPECT_TRUE(near(Model(x, total).predict(column({1, -1})), column({1 + length, -1})));
}

TEST(Guard, LeavesOutsideWhatSpeaksForAllRows) {
  const Tensor x = Input({1});
  const BatchNormalization norm({.momentum = 0});
  const Tensor normalized = norm(x);
  const Tensor shared_out = x / cast(shape(x)[0], float32);
  const Tensor regrouped =
      reshape(flip(reshape(concatenate({x, x, x}, 1), {-1, 2}), 1), {shape(x)[0], 3});
  const Model model(
      x, cond(
             x > 2, [&] { return normalized * 0 + shared_out + sum(regrouped, 1, true); },
             [&] { return x; }));
  const Array rows = column({1, 2, 4, 9});
  EXPECT_TRUE(near(model.predict(rows), column({1, 2, 1 + 17, 2.25 + 22})));
  model.update_statistics(rows);
  EXPECT_EQ(snapshot(norm)[2], 4);
}

TEST(BranchRows, AnOuterSizeMeansOneThingInABranch) {
  const Tensor x = Input({1});
  const Tensor route = row_index();
  const Tensor sizes = shape(x);
  const Tensor outside = sizes[0];
  const Model model({x, route},
                    switch_case(route, {[&] { return x * outside; }, [&] { return x * sizes[0]; },
                                        [&] { return x * shape(x)[0]; },
                                        [&] { return x * sum(ones({outside})); }}));
  EXPECT_TRUE(near(model.predict({column({1, 1, 1, 1, 1, 1}), ints({0, 1, 1, 2, 2, 3})}),
                   column({6, 6, 6, 2, 2, 6})));
}

TEST(BranchRows, WhatAnOuterCountMakesIsCutToThem) {
  const Tensor x = Input({1});
  const Tensor route = row_index();
  const Tensor n = shape(x)[0];
  const Variable scale(2.0F);
  const auto positions = [&] { return reshape(arange(n), {n, 1}) * scale; };
  const Model model(
      {x, route}, switch_case(route, {[&] { return x + positions(); }, positions,
                                      [&] {
                                        return reshape(x, {n, 1}) + random_normal({n, 1}) * 0;
                                      },
                                      [&] { return cond(x > 50, positions, [&] { return x; }); }}));
  const Feed feed{column({10, 20, 30, 40, 50, 60}), ints({3, 0, 1, 2, 0, 3})};
  EXPECT_TRUE(near(model.predict(feed), column({10, 22, 4, 40, 58, 10})));
  model.compile({.loss = "mae"});
  EXPECT_NEAR(model.gradients(feed, Array::zeros({6, 1})).at(scale).item<float>(),
              (1 + 2 + 4 + 5) / 6.0, 1e-6);
}

}  // namespace
}  // namespace switchyard::tests
