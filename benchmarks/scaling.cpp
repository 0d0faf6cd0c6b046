// How costs grow. Each benchmark reports ratios between two cases that it runs in turn.
#include <benchmark/benchmark.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <ctime>
#include <switchyard/input.hpp>
#include <switchyard/layers.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>
#include <thread>

#include "compiler/compile.hpp"
#include "model/model_impl.hpp"
#include "runtime/executor.hpp"
#include "workloads.hpp"

namespace benchmarks {
namespace {

using Action = std::function<void()>;

// The median microseconds of each action, over rounds that alternate between them.
std::array<double, 2> alternate(const Action& first, const Action& second, int calls,
                                int rounds = 15) {
  std::array<std::vector<double>, 2> samples;
  for (int round = 0; round < 2 * rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) (round % 2 == 0 ? first : second)();
    const std::chrono::duration<double, std::micro> elapsed =
        std::chrono::steady_clock::now() - start;
    samples[round % 2].push_back(elapsed.count() / calls);
  }
  for (auto& list : samples) std::ranges::sort(list);
  return {samples[0][rounds / 2], samples[1][rounds / 2]};
}

double time_ratio(const Action& large, const Action& small, int calls, int rounds = 15) {
  const auto [large_time, small_time] = alternate(large, small, calls, rounds);
  return large_time / small_time;
}

// The heap that what `make` returns holds on to.
template <class Make>
double heap_of(const Make& make) {
  const auto in_use = [] { return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd); };
  const double before = in_use();
  const auto kept = make();
  return in_use() - before;
}

// The most activation memory in use at once while predicting.
double peak_bytes(const Net& net, std::int64_t rows) {
  using namespace sy::detail;
  Executor executor(compile(impl_of(net.model).graph().function), 1);
  const sy::Array x = net.features(rows);
  const sy::Array route = integers(rows, net.branches);
  executor.set_input(0, x.data(), Dims(x.shape()));
  if (net.routing != Routing::none) executor.set_input(1, route.data(), {rows});
  executor.run({.rows = rows});
  return static_cast<double>(executor.peak_bytes());
}

Action one_branch(const Net& net, std::int64_t batch, bool trains) {
  return make_step(net, batch, trains, trains ? 2 : 1, 1);
}

// Builds a chain and trains it for one step.
sy::Model trained_chain(int layers) {
  sy::Sequential model({sy::Input({8})});
  for (int i = 0; i < layers; ++i) model.add(sy::layers::Dense(8, "tanh"));
  const Net net{model, 8};
  make_step(net, 8, true, 1)();
  return model;
}

void branches(benchmark::UserCounters& ratios) {
  ratios["step_64_over_2"] = time_ratio(one_branch(routed(Routing::per_batch, 64), 128, true),
                                        one_branch(routed(Routing::per_batch, 2), 128, true), 50);
  // The same rows take the same routes in both, so only the number of idle branches differs.
  const auto among_idle = [](int count) {
    return make_step(routed(Routing::per_row, count, 8), 32, true, 2, 100);
  };
  ratios["step_10000_over_1000"] = time_ratio(among_idle(10'000), among_idle(1000), 200);
  const auto build = [](int count) {
    return [count] { one_branch(routed(Routing::per_row, count, 8), 1, false)(); };
  };
  ratios["build_2048_over_256"] = time_ratio(build(2048), build(256), 1, 3);
  ratios["row_2048_over_2"] =
      time_ratio(one_branch(routed(Routing::per_row, 2048, 8), 1, false),
                 one_branch(routed(Routing::per_row, 2, 8), 1, false), 10000);
  ratios["memory_64_over_8"] =
      peak_bytes(routed(Routing::per_row, 64), 256) / peak_bytes(routed(Routing::per_row, 8), 256);
}

// A training step that looks up 2,048 rows among the first 10,000 of a sparse table.
Action look_up_in(int table_rows) {
  using namespace sy::layers;
  const Net net{sy::Sequential({sy::Input({.shape = {8}, .dtype = sy::int32}),
                                Embedding(table_rows, 32, {.sparse = true}), Flatten(),
                                Dense(128, "relu"), Dense(10)})};
  net.compile();
  return [net, ids = integers(2048, 10'000).reshape({256, 8}), y = integers(256, net.classes)] {
    sy::set_num_threads(2);
    net.model.train_on_batch(ids, y);
  };
}

void tables(benchmark::UserCounters& ratios) {
  ratios["step_1000000_over_10000"] = time_ratio(look_up_in(1'000'000), look_up_in(10'000), 50);
}

void overheads(benchmark::UserCounters& ratios) {
  constexpr std::int64_t batch = 128;
  constexpr std::int64_t steps = 100;
  const Net net = mlp(784, 256, 128, 10);
  const Action step = make_step(net, batch, true, 2);
  const sy::Array x = net.features(batch * steps);
  const sy::Array y = integers(batch * steps, net.classes);
  const auto all_steps = [&] {
    for (std::int64_t i = 0; i < steps; ++i)
      net.model.train_on_batch(x.rows(i * batch, (i + 1) * batch),
                               y.rows(i * batch, (i + 1) * batch));
  };
  step();
  ratios["epoch_over_steps"] = time_ratio(
      [&] { net.model.fit(x, y, {.batch_size = batch, .verbose = 0}); }, all_steps, 1, 7);

  const Net small = mlp(64, 128, 128, 10);
  const sy::Array row = small.features(1);
  const auto [predict, predictor] =
      alternate([&] { (void)small.model.predict(row); }, make_step(small, 1, false, 1), 5000);
  ratios["predict_minus_predictor_us"] = predict - predictor;
}

// A training step whose rows leave a loop at different times, the last after `turns`.
Action looping_step(int turns) {
  const sy::Tensor x = sy::Input({24}), counts = sy::Input({.shape = {}, .dtype = sy::int32});
  const auto turn = [](sy::Tensor, sy::Tensor h) {
    return 0.5 * h + 0.1 * sy::layers::Dense(24, "tanh")(h);
  };
  const Net net{sy::Model({x, counts}, sy::ops::fori_loop(0, counts, turn, {x})[0])};
  net.compile();
  const std::vector<int> each{turns, turns / 2, turns / 3, turns / 4};
  return [model = net.model, feed = std::vector{net.features(4), sy::Array::from(each, {4})},
          y = integers(4, 24)] {
    sy::set_num_threads(1);
    model.train_on_batch(feed, y);
  };
}

// A training step that reads a sequence by position, where each turn takes a branch for each row.
Action branching_steps(int steps) {
  const sy::Tensor x = sy::Input({steps, 8});
  const auto turn = [&](sy::Tensor i, sy::Tensor h) {
    const sy::Tensor mixed = h + sy::ops::take(sy::layers::Dense(8)(x), i, 1);
    return sy::ops::cond(
        sy::ops::sum(mixed, 1) > 0, [&] { return sy::layers::Dense(8, "tanh")(mixed); },
        [&] { return 0.5 * h; });
  };
  const Net net{sy::Model(x, sy::ops::fori_loop(0, steps, turn, {sy::ops::max(x, 1)})[0])};
  net.compile();
  return [model = net.model, data = net.features(4), y = integers(4, 8)] {
    sy::set_num_threads(1);
    model.train_on_batch(data, y);
  };
}

void tenfold(benchmark::UserCounters& ratios) {
  const Net net = mlp(784, 256, 128, 10);
  ratios["rows_time"] =
      time_ratio(make_step(net, 2560, false, 2), make_step(net, 256, false, 2), 5);
  ratios["rows_memory"] = peak_bytes(net, 2560) / peak_bytes(net, 256);
  ratios["turns_time"] = time_ratio(looping_step(10'000), looping_step(1'000), 1);
  ratios["turns_time_from_10000"] = time_ratio(looping_step(100'000), looping_step(10'000), 1, 5);
  ratios["turns_time_with_branches"] =
      time_ratio(branching_steps(20'000), branching_steps(2000), 1);
  ratios["layers_time"] = time_ratio([] { trained_chain(2000); }, [] { trained_chain(200); }, 1, 5);
  ratios["layers_time_from_2000"] =
      time_ratio([] { trained_chain(20000); }, [] { trained_chain(2000); }, 1, 3);
  ratios["layers_memory"] =
      heap_of([] { return trained_chain(2000); }) / heap_of([] { return trained_chain(200); });
}

// A language model whose logits come from its embedding table, or from a Dense of the same size.
Action predict_words(bool is_tied, int rows) {
  constexpr int words = 8000;
  const sy::Tensor ids = sy::Input({.shape = {}, .dtype = sy::int32});
  const sy::Layer embedding = sy::layers::Embedding(words, 128);
  const sy::Tensor hidden = sy::layers::Dense(128, "tanh")(embedding(ids));
  const sy::Model model(
      ids, is_tied ? sy::ops::matmul(hidden, sy::ops::transpose(embedding.weights()[0]))
                   : sy::layers::Dense(words, {.use_bias = false})(hidden));
  return [model, x = integers(rows, words)] {
    sy::set_num_threads(1);
    (void)model.predict(x);
  };
}

// Small changes to a model, which should cost little.
void cliffs(benchmark::UserCounters& ratios) {
  using namespace sy::layers;
  using Layers = std::vector<sy::Layer>;
  const auto over_plain = [](const Net& net) {
    return time_ratio(make_step(net, 128, true, 2), make_step(cnn(), 128, true, 2), 5);
  };
  ratios["normalized_cnn_over_plain"] = over_plain(cnn([] {
    return Layers{BatchNormalization(), ReLU()};
  }));
  ratios["leaky_cnn_over_plain"] = over_plain(cnn([] { return Layers{LeakyReLU()}; }));
  for (const int rows : {1, 32}) {
    ratios[fmt::format("tied_table_over_dense_{}", rows)] =
        time_ratio(predict_words(true, rows), predict_words(false, rows), 20);
  }
}

void neighbours(benchmark::UserCounters& ratios) {
  const Action two = make_step(mlp(784, 256, 128, 10), 128, true, 2);
  const Action one = make_step(mlp(784, 256, 128, 10), 128, true, 1);
  const pid_t busy = fork();
  if (busy == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (std::uint64_t spins = 0;; ++spins) benchmark::DoNotOptimize(spins);
  }
  sy::detail::require(busy > 0, "cannot start a busy process");
  ratios["busy_two_threads_over_one"] = time_ratio(two, one, 40, 9);
  kill(busy, SIGKILL);
  waitpid(busy, nullptr, 0);

  two();
  const std::clock_t start = std::clock();
  std::this_thread::sleep_for(std::chrono::seconds(1));
  ratios["idle_cpu_ms_in_a_second"] =
      1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
}

void scaling(benchmark::State& state, void (*measure)(benchmark::UserCounters&)) {
  while (state.KeepRunning()) measure(state.counters);
}

BENCHMARK_CAPTURE(scaling, branches, branches)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(scaling, tables, tables)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(scaling, overheads, overheads)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(scaling, tenfold, tenfold)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(scaling, cliffs, cliffs)->Iterations(1)->Unit(benchmark::kSecond);
BENCHMARK_CAPTURE(scaling, neighbours, neighbours)->Iterations(1)->Unit(benchmark::kSecond);

}  // namespace
}  // namespace benchmarks
