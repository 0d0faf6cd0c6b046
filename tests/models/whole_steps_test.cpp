// A step that would apply anything that is not finite changes nothing.
#include <limits>
#include <switchyard/callbacks.hpp>
#include <switchyard/layers/recurrent.hpp>
#include <switchyard/saving.hpp>

#include "kernels/magnitude.hpp"
#include "support/support.hpp"

namespace switchyard::tests {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

// A negative input gives a finite loss, and a NaN gradient through the side that is not chosen.
Model unguarded_root(const Optimizer& optimizer, const Regularizer& regularizer = {}) {
  const Tensor x = Input({1});
  const Tensor h = Dense(
      1, {.kernel_initializer = "ones", .kernel_regularizer = regularizer, .name = "scale"})(x);
  const Model model(x, Dropout(0.25)(ops::where(h > 0, ops::sqrt(h), h)));
  model.set_random_seed(1);
  model.compile({.optimizer = optimizer, .loss = "mse"});
  return model;
}

// The gradient of its kernel is x^T y, whatever the weights are.
Model outer_product(int size, const Optimizer& optimizer, DType dtype = float32) {
  const Tensor x = Input({.shape = {size}, .dtype = dtype});
  const Variable kernel(Array::zeros({size, size}, dtype), {.name = "kernel"});
  const Model model(x, Lambda([=](const Tensor& t) { return ops::matmul(t, kernel); })(x));
  model.compile({.optimizer = optimizer, .loss = [](const Tensor& y_true, const Tensor& y_pred) {
                   return ops::sum(y_true * y_pred);
                 }});
  return model;
}

Array zeros_but(int rows, int size, int position, float value) {
  Array array = Array::zeros({rows, size});
  for (int row = 0; row < rows; ++row) array.mutable_values<float>()[row * size + position] = value;
  return array;
}

TEST(WholeStep, ANaNGradientUnderAFiniteLossChangesNothing) {
  using namespace optimizers;
  const std::vector<std::function<Optimizer()>> choices{
      [] { return SGD(); }, [] { return Adam({.use_ema = true}); },
      [] { return RMSprop({.clipvalue = 1}); }, [] { return Adagrad({.global_clipnorm = 1}); },
      [] { return AdamW({.gradient_accumulation_steps = 2}); }};
  const Array good = column({4, 1, 2, 3}), bad = column({4, -1, 2, 3}), y = Array::zeros({4, 1});
  for (const auto& optimizer : choices) {
    for (const Regularizer& regularizer : {Regularizer(), Regularizer("l2")}) {
      const Model model = unguarded_root(optimizer(), regularizer);
      const Model twin = unguarded_root(optimizer(), regularizer);
      for (int step = 0; step < 4; ++step) {
        EXPECT_TRUE(refuses([&] { model.train_on_batch(bad, y); }, {"scale/kernel", "not finite"}));
        EXPECT_EQ(model.train_on_batch(good, y), twin.train_on_batch(good, y));
      }
      EXPECT_EQ(snapshot(model), snapshot(twin));
      EXPECT_EQ(model.optimizer().iterations(), twin.optimizer().iterations());
    }
  }
}

TEST(WholeStep, FitNamesTheBatchOrEndsQuietlyAndCheckpointsStayFinite) {
  const Array x = column({4, -1, 2}), y = Array::zeros({3, 1});
  const Model twin = unguarded_root("sgd");
  twin.train_on_batch(column({4}), column({0}));
  FitOptions options{.batch_size = 1, .epochs = 2, .verbose = 0, .shuffle = false};
  EXPECT_TRUE(refuses([&] { unguarded_root("sgd").fit(x, y, options); },
                      {"scale/kernel", "batch 2 of epoch 1"}));

  const TemporaryFolder folder;
  options.callbacks = {callbacks::ModelCheckpoint(folder / "batch.keras", {.save_freq = 1}),
                       callbacks::ModelCheckpoint(folder / "epoch.keras"),
                       callbacks::TerminateOnNaN()};
  const Model model = unguarded_root("sgd");
  EXPECT_NE(logged([&] { model.fit(x, y, options); }).find("scale/kernel"), std::string::npos);
  EXPECT_EQ(model.optimizer().iterations(), 1);
  for (const char* name : {"batch.keras", "epoch.keras"})
    EXPECT_EQ(snapshot(load_model(folder / name)), snapshot(twin));
  // The refusal does not outlive its step.
  EXPECT_EQ(model.fit(column({4}), column({0}), options).at("loss").size(), 2U);
}

// Two rows leave the gradient in factors. With 256 it is whole, and threads share the check.
TEST(WholeStep, FindsAnOverflowWhereverItIs) {
  constexpr int size = 384;
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    for (const int rows : {2, 256}) {
      const Model model = outer_product(size, "sgd");
      for (const int position : {0, size / 2, size - 1}) {
        // No product overflows: only their sum does.
        const Array large = zeros_but(rows, size, position, 1.5e19F);
        EXPECT_TRUE(refuses([&] { model.train_on_batch(large, large); }, {"kernel", "not finite"}));
      }
      EXPECT_EQ(snapshot(model), std::vector<double>(size * size));
    }
  }
  set_num_threads(0);
}

TEST(WholeStep, FindsTheOneBadBranchAmongMany) {
  set_num_threads(3);
  constexpr int count = 32;
  constexpr int size = 128;
  const Tensor x = Input({size});
  const Tensor index = row_index();
  std::vector<Layer> branches;
  std::vector<int> routes;
  for (int i = 0; i < count; ++i) {
    branches.push_back(
        Dense(size, {.kernel_initializer = "zeros", .name = "b" + std::to_string(i)}));
    routes.push_back(i);
  }
  const Model model({x, index}, SwitchCase(branches)(index, x));
  const auto loss = [](const Tensor& y_true, const Tensor& y) { return ops::sum(y_true * y); };
  for (const Optimizer& optimizer : {optimizers::SGD(), optimizers::SGD({.clipnorm = 1})}) {
    model.compile({.optimizer = optimizer, .loss = loss});
    for (int i = 0; i < count; ++i) {
      Array large = Array::zeros({count, size});
      large.mutable_values<float>()[i * size] = 1e20F;
      EXPECT_TRUE(refuses(
          [&] {
            model.train_on_batch({large, ints(routes)}, large);
          },
          {"b" + std::to_string(i) + "/kernel"}));
    }
  }
  set_num_threads(0);
}

TEST(WholeStep, LargeFactorsWithAFiniteProductAreApplied) {
  const Model model = outer_product(64, optimizers::SGD({.learning_rate = 1}));
  Array x = zeros_but(2, 64, 0, 1), y = zeros_but(2, 64, 0, 1);
  x.mutable_values<float>()[0] = y.mutable_values<float>()[64] = 0x1p100F;
  model.train_on_batch(x, y);
  EXPECT_EQ(snapshot(model)[0], -0x1p101);
}

TEST(WholeStep, AGradientThatTheOptimizerWouldOverflowIsRefused) {
  const Array large = column({1e15F});
  for (const Optimizer& optimizer : {Optimizer("adam"), Optimizer("rmsprop"), Optimizer("adagrad"),
                                     optimizers::SGD({.learning_rate = 1e10})}) {
    EXPECT_TRUE(refuses([&] { outer_product(1, optimizer).train_on_batch(large, large); },
                        {"kernel", "overflow"}));
  }
  for (const Model& model :
       {outer_product(1, optimizers::Adam({.clipnorm = 1})), outer_product(1, "adam", float64)}) {
    model.train_on_batch(large, large);
    EXPECT_NEAR(snapshot(model)[0], -0.001, 1e-6);
  }
}

TEST(WholeStep, ApplyRefusesBadGradientsAndSumsThatOverflow) {
  for (const DType dtype : {float32, float64}) {
    const Variable first(Array::zeros({1}, dtype), {.name = "first"});
    const Variable second(Array::zeros({1}, dtype), {.name = "second"});
    const Optimizer optimizer =
        optimizers::SGD({.learning_rate = 1, .gradient_accumulation_steps = 2});
    const auto apply = [&](double value) {
      Gradients gradients;
      gradients.set(first, floats({1}));
      gradients.set(second, Array(value).reshape({1}));
      optimizer.apply(gradients);
    };
    const double half_of_all = dtype == float32 ? 0x1p127 : 0x1p1023;
    apply(half_of_all);
    for (const double value : {double{nan}, double{-infinity}, half_of_all})
      EXPECT_TRUE(refuses([&] { apply(value); }, {"second", "not finite"}));
    apply(0);
    EXPECT_EQ(first.value().item<double>(), -1);
    EXPECT_EQ(second.value().item<double>(), -half_of_all / 2);
  }
}

TEST(WholeStep, APenaltyWhoseGradientOverflowsIsRefused) {
  const Sequential model({Input({1}), Dense(1, {.kernel_initializer = "ones",
                                                .kernel_regularizer = regularizers::L2(3e38),
                                                .name = "penalized"})});
  model.compile({.optimizer = "sgd", .loss = "mse"});
  EXPECT_TRUE(
      refuses([&] { model.train_on_batch(column({1}), column({0})); }, {"penalized/kernel"}));
}

// The second output has no loss, so nothing else shows what happened to it.
TEST(WholeStep, AStatisticOrStateThatIsNotFiniteChangesNothing) {
  const Tensor x = Input({.batch_shape = {2, 1, 1}});
  const Array good = floats({1, 2}, {2, 1, 1}), bad = floats({1e30F, -1e30F}, {2, 1, 1});
  const std::vector<std::pair<Tensor, std::string>> cases{
      {BatchNormalization()(x), "moving_variance"},
      {SimpleRNN(1, {.activation = "linear", .stateful = true, .name = "memory"})(x * x),
       "memory"}};
  for (const auto& [unscored, name] : cases) {
    const Model model(x, {Dense(1, {.name = "head"})(ops::tanh(x)), unscored});
    model.compile({.optimizer = "sgd", .loss = {{"head", "mse"}}});
    const std::vector<double> weights = snapshot(model);
    const Array first = model.predict(good)[1];
    model.reset_states();
    EXPECT_TRUE(refuses([&] { model.train_on_batch(bad, good); }, {name, "finite"}));
    EXPECT_EQ(snapshot(model), weights);
    EXPECT_TRUE(near(model.predict(good)[1], first, 0));
  }
}

TEST(WholeStep, TheLargestMagnitudeIsFoundAtEveryPosition) {
  for_each_simd_target([] {
    for (const DType dtype : {float32, float64}) {
      for (const int size : {1, 7, 64, 83}) {
        for (int position = 0; position < size; ++position) {
          for (const float value : {-3.F, -infinity, nan, -nan}) {
            std::vector<float> values(size + 1, 2);
            values[position] = value;
            values[size] = 9;  // Beyond the end.
            const double got =
                detail::largest_magnitude(floats(values).astype(dtype).data(), dtype, size);
            ASSERT_TRUE(std::isnan(value) ? std::isnan(got) : got == -value) << position;
          }
        }
      }
    }
  });
}

}  // namespace
}  // namespace switchyard::tests
