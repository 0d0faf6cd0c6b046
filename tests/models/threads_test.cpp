#include <latch>
#include <limits>
#include <thread>

#include "support/support.hpp"

namespace switchyard::tests {
namespace {

// Large enough for products, branches and updates to be spread over threads.
Model routed() {
  set_random_seed(2);
  const Tensor x = Input({96});
  const Tensor index = row_index();
  const Dense shared(64);
  std::vector<Layer> branches;
  for (int i = 0; i < 5; ++i)
    branches.push_back(Sequential({Dense(128, "tanh"), BatchNormalization(), shared}));
  const Model model({x, index}, SwitchCase(branches)(index, Dense(128, "tanh")(x)));
  model.compile({.optimizer = optimizers::SGD({.momentum = 0.5}), .loss = "mse"});
  return model;
}

TEST(Threads, ManyMayMakeTheFirstPredictAtOnce) {
  const Feed feed{noise({100, 96}), labels({100}, 5)};
  const Array want = routed().predict(feed, {.batch_size = 100});
  const Model model = routed();
  std::latch start(4);
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&] {
      start.arrive_and_wait();
      for (int call = 0; call < 5; ++call)
        EXPECT_TRUE(near(model.predict(feed, {.batch_size = 100}), want, 0));
    });
  }
}

TEST(Threads, ACountGivesTheSameBitsAndOthersTheSameValues) {
  const auto trained = [](int threads) {
    set_num_threads(threads);
    const Model model = routed();
    model.fit({noise({300, 96}), labels({300}, 5)}, noise({300, 64}, 2),
              {.batch_size = 150, .epochs = 2, .verbose = 0});
    const std::vector<double> values = snapshot(model);
    return Array::from(values, {values.size()});
  };
  const Array two = trained(2);
  EXPECT_TRUE(near(trained(2), two, 0));
  EXPECT_TRUE(near(trained(1), two));
  EXPECT_TRUE(near(trained(3), two));
}

TEST(Threads, PredictorsServeWhileTheModelTrains) {
  const Model model = routed();
  const Array x = noise({40, 96});
  const Array route = labels({40}, 5);
  const Array want = model.predict({x, route});
  const Predictor first = model.predictor({.max_batch_size = 40, .threads = 2});
  std::vector<std::jthread> servers;
  for (int i = 0; i < 3; ++i) {
    servers.emplace_back([&, predictor = first]() mutable {
      std::ranges::copy(x.values<float>(), predictor.input<float>(0).begin());
      std::ranges::copy(route.values<int>(), predictor.input<int>("route").begin());
      for (int rows = 0; rows <= 40; rows += 4) {
        predictor.run(rows);
        EXPECT_TRUE(
            near(Array::borrow(predictor.output<float>(0).data(), predictor.output_shape(0)),
                 want.rows(0, rows)));
      }
    });
  }
  for (int step = 0; step < 5; ++step) model.train_on_batch({x, route}, noise({40, 64}));
}

TEST(Threads, AnErrorInOneBranchReachesTheCaller) {
  const Tensor x = Input({256});
  const Tensor index = row_index();
  const Tensor inner = row_index("inner");
  const auto branch = [&] { return SwitchCase({Dense(256)}, {.name = "deep"})(inner, x); };
  const Model model({x, index, inner}, ops::switch_case(index, {branch, branch}));
  std::vector<int> keys(64);
  const Feed good{noise({64, 256}), labels({64}, 2), ints(keys)};
  const Array want = model.predict_on_batch(good);
  keys[33] = 5;
  EXPECT_TRUE(refuses(
      [&] {
        (void)model.predict_on_batch({noise({64, 256}), labels({64}, 2), ints(keys)});
      },
      {"deep", "row 33"}));
  EXPECT_TRUE(near(model.predict_on_batch(good), want, 0));
}

TEST(Denormals, TheCallersSettingComesBack) {
  const Tensor x = Input({1});
  (void)Model(x, x * 2).predict(floats({1}));
  const volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_GT(smallest / 4 * 8, smallest);
}

TEST(Predictor, NamesMisuse) {
  const Tensor x = Input({.shape = {None}, .name = "steps"});
  Predictor predictor = Model(x, x * 2).predictor();
  EXPECT_TRUE(refuses([&] { predictor.run(); }, {"steps", "resize_input"}));
  EXPECT_TRUE(refuses(
      [&] {
        predictor.resize_input(0, {1, 2, 3});
      },
      {"(None, None)", "(1, 2, 3)"}));
  predictor.resize_input(0, {1, 2});
  EXPECT_TRUE(refuses([&] { predictor.input<int>(0); }, {"float32", "int32"}));
  EXPECT_TRUE(refuses([&] { predictor.input<float>("step"); }, {"steps"}));
  EXPECT_TRUE(refuses([&] { (void)predictor.output<float>(0); }, {"run"}));
}

}  // namespace
}  // namespace switchyard::tests
