// Loads a routed model and answers requests from several threads. It has none of the model's code.
#include <future>
#include <iostream>
#include <random>
#include <switchyard/saving.hpp>
#include <vector>

#include "sensors.hpp"

namespace sy = switchyard;

namespace {

constexpr int thread_count = 4;
constexpr int requests_per_thread = 10'000;

// Gives the mean error of its answers. A copy of a Predictor shares the weights and has its own
// buffers, so threads need no lock.
double serve(sy::Predictor predictor, unsigned seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> reading(-1, 1);
  double total_error = 0;
  for (int request = 0; request < requests_per_thread; ++request) {
    const int kind = request % sensor_kinds;
    const float a = reading(random), b = reading(random);
    predictor.input<float>("readings")[0] = a;
    predictor.input<float>("readings")[1] = b;
    predictor.input<int>("kind")[0] = kind;
    predictor.run(1);
    total_error += std::abs(predictor.output<float>(0)[0] - true_value(kind, a, b));
  }
  return total_error / requests_per_thread;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: serve_routed MODEL.keras\n";
    return 2;
  }
  const sy::Model model = sy::load_model(argv[1], {.compile = false});
  const sy::Predictor predictor = model.predictor({.max_batch_size = 1, .threads = 1});

  std::vector<std::future<double>> servers;
  for (unsigned seed = 0; seed < thread_count; ++seed)
    servers.push_back(std::async(std::launch::async, serve, predictor, seed));
  double error = 0;
  for (auto& server : servers) error += server.get() / thread_count;
  std::cout << thread_count * requests_per_thread << " requests on " << thread_count
            << " threads, mean error " << error << '\n';
  return error < 0.05 ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
