// TARNet: a shared trunk, and one head for each treatment. Each person is seen under one treatment
// only, and trains only that head. Predicting under both then estimates the treatment's effect.
#include <cmath>
#include <iostream>
#include <random>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
using namespace sy::layers;

int main() {
  constexpr std::size_t people = 8000;
  constexpr double true_effect = 2;  // The mean of 2 + x1.
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  auto features = xt::xarray<float>::from_shape({people, 3});
  auto treated = xt::xarray<int>::from_shape({people});
  auto outcomes = xt::xarray<float>::from_shape({people});
  for (float& value : features) value = normal(engine);
  for (std::size_t i = 0; i < people; ++i) {
    // x0 raises both the chance of treatment and the outcome, which misleads a plain comparison.
    treated(i) = features(i, 0) + normal(engine) > 0 ? 1 : 0;
    const float untreated = 2 * features(i, 0) + std::sin(features(i, 2)) + normal(engine) / 4;
    outcomes(i) = untreated + (treated(i) == 1 ? 2 + features(i, 1) : 0);
  }

  sy::set_random_seed(1);
  auto x = sy::Input({.shape = {3}, .name = "features"});
  auto treatment = sy::Input({.shape = {}, .dtype = sy::int32, .name = "treatment"});
  auto head = [] { return sy::Sequential({Dense(32, "elu"), Dense(1)}); };
  sy::Model model({x, treatment}, SwitchCase({head(), head()})(treatment, Dense(32, "elu")(x)));
  const auto rate =
      sy::schedules::CosineDecay({.initial_learning_rate = 0.01, .decay_steps = 2500});
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = rate}), .loss = "mse"});
  model.fit({features, treated}, outcomes, {.batch_size = 64, .epochs = 20, .verbose = 0});

  const auto mean_under = [&](int given) {
    const xt::xarray<int> everyone = xt::full_like(treated, given);
    return xt::mean(model.predict({features, everyone}).as<float>())();
  };
  const double effect = mean_under(1) - mean_under(0);
  std::cout << "true effect: " << true_effect << "\nestimated effect: " << effect << '\n';
  return std::abs(effect / true_effect - 1) <= 0.05 ? 0 : 1;
}
