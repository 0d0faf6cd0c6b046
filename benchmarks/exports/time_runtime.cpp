// The small runtime against a Predictor, on one thread, in turns so that both see the same machine.
#include <switchyard/runtime.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <iostream>

#include "workloads.hpp"

namespace {

using namespace benchmarks;

void must(sy_status status) {
  if (status != SY_OK) throw sy::Error(sy_last_error());
}

double microseconds(const Step& step, int calls) {
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < calls; ++call) step();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
             .count() /
         calls;
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Integer inputs stay zero, which is a valid route and a valid id.
void fill_alike(sy::Predictor& predictor, sy_predictor* runtime) {
  for (std::size_t i = 0; i < sy_input_count(runtime); ++i) {
    sy_tensor input{};
    must(sy_input(runtime, i, &input));
    if (input.dtype != SY_FLOAT32) continue;
    const sy::Array values = sy::initializers::RandomNormal({.stddev = 1})({input.size});
    std::ranges::copy(values.values<float>(), static_cast<float*>(input.data));
    std::ranges::copy(values.values<float>(), predictor.input<float>(i).begin());
  }
}

void compare(const Served& served, const std::filesystem::path& path) {
  constexpr int history = 256;
  // Where a predictor's memory lies moves its time by some percent, so there are many of each, and
  // none is freed for the next to take its place.
  constexpr int pairs = 25;
  constexpr int turns = 5;
  served.model.export_to(path);
  sy_options options{};
  options.size = sizeof options;
  options.max_steps = served.steps;
  options.max_history = served.steps > 0 ? history : 0;
  std::vector<double> full_times, small_times, ratios;
  std::vector<sy::Predictor> predictors;
  std::vector<std::unique_ptr<sy_predictor, decltype(&sy_close)>> runtimes;
  for (int pair = 0; pair < pairs; ++pair) {
    sy::Predictor& predictor = predictors.emplace_back(served.model.predictor(
        {.streaming = served.steps > 0, .max_steps = served.steps, .max_history = history}));
    sy_predictor* runtime = nullptr;
    must(sy_open(path.c_str(), &options, &runtime));
    runtimes.emplace_back(runtime, sy_close);
    fill_alike(predictor, runtime);
    const Step full = [&] { served.steps > 0 ? predictor.run(1, served.steps) : predictor.run(1); };
    const Step small = [&] {
      must(served.steps > 0 ? sy_run_steps(runtime, 1, served.steps) : sy_run(runtime, 1));
    };
    for (int turn = 0; turn < turns; ++turn) {
      predictor.reset_states();
      must(sy_reset_states(runtime));
      full_times.push_back(microseconds(full, history));
      small_times.push_back(microseconds(small, history));
      ratios.push_back(small_times.back() / full_times.back());
    }
  }
  std::printf("%-22s Predictor %8.2f us, runtime %8.2f us, ratio %.3f\n", served.name.c_str(),
              median(full_times), median(small_times), median(ratios));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw sy::Error("usage: time_runtime SCRATCH.safetensors");
  std::vector<Served> all{{"mlp_predict_1", mlp(64, 128, 128, 10).model},
                          {"switch_predict_1", routed(Routing::per_batch, 8).model},
                          {"rows_predict_1", routed(Routing::per_row, 64).model},
                          {"cnn_predict_1", cnn().model},
                          {"bilstm_predict_1", bilstm().model}};
  std::ranges::move(dynamic_models_on_one_thread(), std::back_inserter(all));
  for (const Served& served : all) compare(served, argv[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
