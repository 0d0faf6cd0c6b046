#include <pthread.h>

#include <switchyard/layers.hpp>
#include <switchyard/saving.hpp>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// OpenBLAS's thread-local data takes 60 KiB of this.
constexpr std::size_t small_stack = 128 << 10;

void on_stack_of(std::size_t bytes, std::function<void()> action) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  ASSERT_EQ(pthread_attr_setstacksize(&attributes, bytes), 0);
  // A large frame would jump over the usual single page.
  ASSERT_EQ(pthread_attr_setguardsize(&attributes, 1 << 20), 0);
  const auto start = [](void* erased) -> void* {
    (*static_cast<std::function<void()>*>(erased))();
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &action), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

// Building, a step and both ways of predicting give what they give on the main thread.
void expect_to_fit(const Shape& row, const Shape& batch,
                   const std::function<Tensor(const Tensor&)>& build, DType dtype = float32) {
  const auto trained_outputs = [&] {
    set_random_seed(2);
    const Tensor x = Input({.shape = row, .dtype = dtype});
    const Model model(x, build(x));
    model.compile({.optimizer = "adam", .loss = "mse"});
    const Array data = noise(batch, 1, dtype);
    model.train_on_batch(data, noise(model.predict_on_batch(data)[0].shape(), 2));
    model.predictor().run();
    return values_of(model.predict_on_batch(data)[0]);
  };
  for (const int threads : {1, 2}) {
    set_num_threads(threads);
    std::vector<double> got;
    on_stack_of(small_stack, [&] { got = trained_outputs(); });
    EXPECT_EQ(got, trained_outputs());
  }
}

TEST(SmallStack, HoldsProductsInPanelsPiecesAndFactors) {
  expect_to_fit({512}, {512, 512}, [](const Tensor& x) {
    return Sequential({Dense(512), Dense(300)})(x);
  });
  expect_to_fit({512}, {4, 512}, [](const Tensor& x) {
    return Sequential({Dense(2048), Dense(16)})(x);
  });
}

TEST(SmallStack, HoldsProductsInFloat64) {
  expect_to_fit(
      {300}, {300, 300},
      [](const Tensor& x) {
        return ops::matmul(x, Variable(noise({300, 300}, 3, float64)));
      },
      float64);
}

TEST(SmallStack, HoldsConvolutions) {
  expect_to_fit({16, 16, 3}, {8, 16, 16, 3}, [](const Tensor& x) {
    return Sequential({Conv2D(16, 3), BatchNormalization(), Conv2D(32, 3, {.activation = "relu"}),
                       MaxPooling2D(), SeparableConv2D(8, 3), Conv2DTranspose(4, 3),
                       AveragePooling2D(2)})(x);
  });
}

TEST(SmallStack, HoldsRecurrentLayersAndAttention) {
  expect_to_fit({12, 20}, {16, 12, 20}, [](const Tensor& x) {
    const Tensor read = Bidirectional(LSTM(70, {.return_sequences = true}))(Masking()(x));
    return GRU(40)(LayerNormalization()(MultiHeadAttention(2, 20)(read, read)));
  });
}

TEST(SmallStack, HoldsBranchesSideBySide) {
  expect_to_fit({200}, {64, 200}, [](const Tensor& x) {
    const auto expert = [] { return Sequential({Dense(300, "relu"), Dropout(0.1), Dense(100)}); };
    return MixtureOfExperts({expert(), expert(), expert(), expert()}, {.top_k = 2})(x);
  });
}

TEST(SmallStack, HoldsAChainOfTwentyThousandLayers) {
  on_stack_of(1 << 20, [] {
    const Tensor x = Input({1});
    Tensor y = x;
    for (int i = 0; i < 20'000; ++i) y = Dense(1, {.kernel_initializer = "ones"})(y);
    const Model model(x, y);
    model.compile({.optimizer = optimizers::SGD({.learning_rate = 1e-6}), .loss = "mse"});
    EXPECT_EQ(model.train_on_batch(floats({1}), floats({0})).at("loss"), 1);
    const Array trained = model.predict(floats({1}));
    EXPECT_LT(trained.item<float>(), 0.95);
    const TemporaryFolder folder;
    model.save(folder / "chain.keras");
    EXPECT_TRUE(near(load_model(folder / "chain.keras").predict(floats({1})), trained, 0));
  });
}

}  // namespace
}  // namespace switchyard::tests
