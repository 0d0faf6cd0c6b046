// Trains a model with a branch for each kind of sensor, saves it for serve.cpp, and can export it
// for ../embedding.
#include <iostream>
#include <random>
#include <switchyard/input.hpp>
#include <switchyard/layers/branching.hpp>
#include <switchyard/layers/core.hpp>
#include <switchyard/model.hpp>
#include <switchyard/settings.hpp>
#include <vector>

#include "sensors.hpp"

namespace sy = switchyard;
using namespace sy::layers;

int main(int argc, char** argv) try {
  if (argc != 2 && argc != 3) {
    std::cerr << "usage: train_routed MODEL.keras [MODEL.safetensors]\n";
    return 2;
  }
  constexpr int rows = 3000;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): each run is the same.
  std::uniform_real_distribution<float> reading(-1, 1);
  std::vector<float> readings, values;
  std::vector<int> kinds;
  for (int row = 0; row < rows; ++row) {
    const float a = reading(random), b = reading(random);
    readings.insert(readings.end(), {a, b});
    kinds.push_back(row % sensor_kinds);
    values.push_back(true_value(kinds.back(), a, b));
  }

  sy::set_random_seed(1);
  const auto x = sy::Input({.shape = {2}, .name = "readings"});
  const auto kind = sy::Input({.shape = {}, .dtype = sy::int32, .name = "kind"});
  const auto network = [] { return sy::Sequential({Dense(32, "relu"), Dense(1)}); };
  const sy::Model model({x, kind}, SwitchCase({Dense(1), network(), network()})(kind, x));
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = 0.01}), .loss = "mse"});
  model.fit({sy::Array::from(readings, {rows, 2}), sy::Array::from(kinds, {rows})},
            sy::Array::from(values, {rows, 1}), {.epochs = 20, .verbose = 0});
  model.save(argv[1]);
  if (argc == 3) model.export_to(argv[2]);
} catch (const sy::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
