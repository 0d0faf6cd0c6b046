// An agent learns to balance a pole on a cart for 500 steps, by REINFORCE. Every few steps it picks
// one of three options, and that option's head then picks the pushes.
#include <array>
#include <cmath>
#include <iostream>
#include <numeric>
#include <random>
#include <switchyard/input.hpp>
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/settings.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

constexpr int goal = 500, steps_per_option = 10, games_per_update = 10;

// The system of Barto, Sutton and Anderson (1983).
struct Cart {
  std::array<float, 4> state;  // Position, speed, angle and rate of turning.

  bool push(bool to_the_right) {
    auto& [position, speed, angle, turning] = state;
    const float pull =
        ((to_the_right ? 10.F : -10.F) + 0.05F * turning * turning * std::sin(angle)) / 1.1F;
    const float cosine = std::cos(angle);
    const float spin = (9.8F * std::sin(angle) - cosine * pull) / (2.F / 3 - cosine * cosine / 22);
    state = {position + 0.02F * speed, speed + 0.02F * (pull - spin * cosine / 22),
             angle + 0.02F * turning, turning + 0.02F * spin};
    return std::abs(position) < 2.4F && std::abs(angle) < 0.21F;
  }
};

struct Experience {
  std::vector<float> states, returns, picks;  // `picks` is 1 where an option was picked.
  std::vector<int> options, pushes;
};

// Returns how many steps the pole stayed up.
int play(sy::Predictor& agent, std::mt19937& engine, Experience& seen) {
  Cart cart{};
  for (float& value : cart.state) value = std::uniform_real_distribution(-0.05F, 0.05F)(engine);
  const auto choose = [&](int output) {
    agent.run();
    const auto chances = agent.output<float>(output);
    return std::discrete_distribution(chances.begin(), chances.end())(engine);
  };
  int steps = 0;
  for (bool is_up = true; is_up && steps < goal; ++steps) {
    std::ranges::copy(cart.state, agent.input<float>(0).begin());
    const bool picks = steps % steps_per_option == 0;
    if (picks) agent.input<int>(1)[0] = choose(0);
    seen.states.insert(seen.states.end(), cart.state.begin(), cart.state.end());
    seen.picks.push_back(picks ? 1 : 0);
    seen.options.push_back(agent.input<int>(1)[0]);
    is_up = cart.push(seen.pushes.emplace_back(choose(1)) == 1);
  }
  // The discounted share of the future in which it is still up.
  for (int left = steps; left > 0; --left)
    seen.returns.push_back(steps == goal ? 1 : 1 - std::pow(0.99F, static_cast<float>(left)));
  return steps;
}

}  // namespace

int main(int argc, char** argv) try {
  const int seed = argc > 1 ? std::stoi(argv[1]) : 1;
  sy::set_random_seed(seed);
  std::mt19937 engine(seed);
  auto state = sy::Input({4});
  auto option = sy::Input({.shape = {}, .dtype = sy::int32});
  auto features = Dense(32, "tanh")(state);
  const SwitchCase heads({Dense(2, "softmax"), Dense(2, "softmax"), Dense(2, "softmax")});
  const sy::Model model({state, option}, {Dense(3, "softmax")(features), heads(option, features)});
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = 0.02}),
                 .loss = "sparse_categorical_crossentropy"});
  sy::Predictor agent = model.predictor({.updatable = true});

  for (int update = 0; update < 500; ++update) {
    Experience seen;
    int steps = 0;
    for (int game = 0; game < games_per_update; ++game) steps += play(agent, engine, seen);
    const bool has_learned = steps == goal * games_per_update;
    if (update % 10 == 0 || has_learned)
      std::cout << "after " << update << " updates: " << steps / games_per_update << " steps\n";
    if (has_learned) return 0;

    // Each choice becomes likelier by how much better than usual things went after it.
    const float usual =
        std::reduce(seen.returns.begin(), seen.returns.end()) / static_cast<float>(steps);
    for (int i = 0; i < steps; ++i) seen.picks[i] *= seen.returns[i] -= usual;
    const auto column = [&](const auto& values) { return sy::Array::from(values, {steps}); };
    model.train_on_batch({sy::Array::from(seen.states, {steps, 4}), column(seen.options)},
                         {column(seen.options), column(seen.pushes)},
                         {column(seen.picks), column(seen.returns)});
    agent.update_weights(model);
  }
  std::cerr << "the agent did not learn\n";
  return 1;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
