// A causal network learns an overdrive pedal from whole clips. The same model then processes blocks
// of 64 samples, as an audio callback would: no run allocates or takes a lock.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <numbers>
#include <random>
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

constexpr int sample_rate = 48000;
constexpr int block = 64;

struct Clips {
  sy::Array dry, wet;  // (clips, samples, 1)
};

// Notes of any pitch and loudness, with some hiss. The pedal filters, clips, and filters again.
Clips record(int clips, int samples, unsigned seed) {
  std::mt19937 engine(seed);
  std::uniform_real_distribution<double> uniform;
  std::vector<float> dry, wet;
  for (int clip = 0; clip < clips; ++clip) {
    double pitch = 0, loudness = 0, phase = 0, before = 0, after = 0;
    for (int i = 0; i < samples; ++i) {
      if (i % 128 == 0) {
        pitch = 110 * std::exp2(5 * uniform(engine));
        loudness = uniform(engine);
      }
      phase += 2 * std::numbers::pi * pitch / sample_rate;
      const double x = loudness * std::sin(phase) + 0.1 * (uniform(engine) - 0.5);
      before += 0.5 * (x - before);
      after += 0.4 * (std::tanh(8 * before) - after);
      dry.push_back(static_cast<float>(x));
      wet.push_back(static_cast<float>(after));
    }
  }
  return {sy::Array::from(dry, {clips, samples, 1}), sy::Array::from(wet, {clips, samples, 1})};
}

// A small WaveNet, which hears the last 31 samples.
sy::Model make_network() {
  auto dry = sy::Input({sy::None, 1});
  auto x = Dense(8)(dry);
  for (const int dilation : {1, 2, 4, 8})
    x = x + Conv1D(8, 3, {.padding = "causal", .dilation_rate = dilation, .activation = "tanh"})(x);
  return {dry, Dense(1)(x)};
}

// Trains `model`, and gives its mean squared error on `test`.
double learn(const sy::Model& model, const Clips& train, const Clips& test) {
  constexpr int epochs = 20, batch_size = 8;
  const auto rate = sy::schedules::CosineDecay(
      {.initial_learning_rate = 0.02, .decay_steps = epochs * train.dry.shape()[0] / batch_size});
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = rate}), .loss = "mse"});
  model.fit(train.dry, train.wet, {.batch_size = batch_size, .epochs = epochs, .verbose = 0});
  return model.evaluate(test.dry, test.wet, {.verbose = 0}).at("loss");
}

}  // namespace

int main() try {
  sy::set_random_seed(1);
  const Clips train = record(400, 256, 1), test = record(1, sample_rate, 2);
  const sy::Model network = make_network();
  const sy::Sequential linear({sy::Input({sy::None, 1}), Conv1D(1, 31, {.padding = "causal"})});
  const double loss = learn(network, train, test), baseline = learn(linear, train, test);
  std::cout << "held-out error: " << loss << ", against a linear filter's " << baseline << '\n';

  sy::Predictor stream = network.predictor({.streaming = true, .max_steps = block});
  const std::span<const float> dry = test.dry.values<float>();
  std::vector<float> wet(dry.size());
  std::chrono::duration<double, std::milli> worst{};
  for (std::size_t at = 0; at < dry.size(); at += block) {
    const auto start = std::chrono::steady_clock::now();
    std::ranges::copy(dry.subspan(at, block), stream.input<float>(0).begin());
    stream.run(1, block);
    std::ranges::copy(stream.output<float>(0), &wet[at]);
    worst = std::max<decltype(worst)>(worst, std::chrono::steady_clock::now() - start);
  }
  std::cout << "the worst block took " << worst.count() << " ms, of the "
            << 1000.0 * block / sample_rate << " ms that 48 kHz allows\n";

  const sy::Array whole = network.predict(test.dry);
  const bool agrees = std::ranges::equal(wet, whole.values<float>(),
                                         [](float a, float b) { return std::abs(a - b) < 1e-4F; });
  std::cout << "the streamed samples " << (agrees ? "equal" : "differ from") << " predict's\n";
  return agrees && loss < baseline / 100 ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
