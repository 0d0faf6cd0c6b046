// A Predictor keeps only the forms of its weights that it reads, and shares none with its model.
#include <switchyard/layers/convolution.hpp>
#include <switchyard/layers/recurrent.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

void expect_lasting_snapshot(const Model& model, const Array& x) {
  const Array want = model.predict(x);
  Predictor predictor = model.predictor({.max_batch_size = x.shape()[0]});
  for (const Variable& weight : model.weights()) weight.assign(noise(weight.value().shape(), 9));
  std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
  predictor.run(x.shape()[0]);
  const Array got = Array::borrow(predictor.output<float>(0).data(), predictor.output_shape(0));
  EXPECT_TRUE(near(got, want, 1e-4));
}

TEST(PredictorWeights, MayBeReadInSeveralFormsAtOnce) {
  const Tensor x = Input({16});
  const Variable w(noise({16, 16}));
  const Tensor hidden = ops::tanh(ops::matmul(ops::tanh(ops::matmul(x, w)), w));
  const Tensor tied = ops::matmul(hidden, ops::transpose(w));
  const Tensor rows = ops::take(w, ops::argmax(x, 1), 0);
  const Tensor branch = ops::cond(
      ops::sum(x, 1) > 0, [&] { return ops::matmul(x, w); },
      [&] {
        return ops::take(ops::reshape(w, {256}), ops::argmax(ops::stack({x, -x}, 2), 2), 0);
      });
  expect_lasting_snapshot(Model(x, tied + rows + branch), noise({6, 16}));
}

TEST(PredictorWeights, MayBeAnOutputToo) {
  const Tensor x = Input({.batch_shape = {16, 16}});
  const Variable w(noise({16, 16}));
  expect_lasting_snapshot(Model(x, ops::cond(
                                       ops::sum(x * x) < 0, [&] { return ops::matmul(x, w); },
                                       [&]() -> Tensor { return w; })),
                          noise({16, 16}));
}

TEST(PredictorWeights, MayServeConvolutionsOfDifferentKinds) {
  const Tensor x = Input({8, 8, 16});
  const Variable w(initializers::GlorotUniform()({3, 3, 16, 16}));
  const Tensor plain = ops::conv(ops::conv(x, w, 1, "same"), w, 1, "same");
  expect_lasting_snapshot(Model(x, ops::conv(ops::conv(plain, w, 1, "same", 2), w, 2, "same")),
                          noise({2, 8, 8, 16}));
}

TEST(PredictorWeights, StayApartIfTheyDifferOnlyAtTheEnd) {
  const Tensor x = Input({32});
  Array values = noise({32, 32});
  const Variable first(values);
  values.mutable_values<float>().back() += 1;
  const Variable second(values);
  expect_lasting_snapshot(Model(x, ops::matmul(x, first) - ops::matmul(x, second)), noise({2, 32}));
}

// One row skips its zeros, and a deep product goes in parts.
TEST(PredictorWeights, ArePackedForAnyWidthAndDepth) {
  for_each_simd_target([] {
    for (const int depth : {5, 1100}) {
      for (const int units : {1, 8, 10, 17, 33, 50, 75, 150}) {
        for (const int rows : {1, 7}) {
          SCOPED_TRACE(testing::Message() << rows << " x " << depth << " x " << units);
          const Tensor x = Input({depth});
          const Dense dense(units, {.bias_initializer = "uniform"});
          const Tensor y = units % 2 == 0 ? ops::tanh(dense(ops::relu(x))) : ops::sin(dense(x));
          expect_lasting_snapshot(Model(x, y), noise({rows, depth}));
        }
      }
    }
  });
}

TEST(PredictorWeights, ThatOutgrowTheCachesServeAFewRows) {
  const Tensor x = Input({2100});
  expect_lasting_snapshot(Model(x, Dense(1030)(x)), noise({3, 2100}));
}

TEST(PredictorWeights, ThatAreNotFiniteShowEvenWhereTheInputIsZero) {
  for (const float bad : {NAN, -INFINITY}) {
    const Tensor x = Input({67});
    Array values = noise({67, 3});
    values.mutable_values<float>().back() = bad;
    const Model model(x, ops::matmul(x, Variable(values)));
    expect_lasting_snapshot(model, Array::zeros({1, 67}));
  }
}

TEST(PredictorWeights, OfEachKindOfLayerAreItsOwn) {
  const Layer scan = GRU(8, {.return_sequences = true});
  const Sequential model({Input({6, 8}), Conv1D(8, 3), BatchNormalization(), DepthwiseConv1D(2),
                          Conv1DTranspose(8, 2), scan, scan, LayerNormalization(), Dense(3)});
  expect_lasting_snapshot(model, noise({3, 6, 8}));
  on_reference_path([&] { expect_lasting_snapshot(model, noise({3, 6, 8})); });
}

}  // namespace
}  // namespace switchyard::tests
