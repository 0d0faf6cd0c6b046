// A recommender with a million user ids. A rating is the product of a user's tastes and a film's
// traits, plus noise. The table of users is sparse, so a step costs only the rows that it looks up.
#include <chrono>
#include <iostream>
#include <random>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
using namespace sy::layers;

int main() {
  constexpr int user_ids = 1'000'000;
  constexpr int spacing = 100;  // One id in a hundred has rated anything.
  constexpr int films = 500;
  constexpr int hidden_factors = 4;
  constexpr float noise = 0.25;
  constexpr std::size_t count = 500'000;
  std::mt19937 engine(1);
  std::normal_distribution<float> normal;
  auto tastes = xt::xarray<float>::from_shape({user_ids / spacing, hidden_factors});
  auto traits = xt::xarray<float>::from_shape({films, hidden_factors});
  for (float& value : tastes) value = normal(engine);
  for (float& value : traits) value = normal(engine) / 2;
  auto who = xt::xarray<int>::from_shape({count});
  auto what = xt::xarray<int>::from_shape({count});
  auto ratings = xt::xarray<float>::from_shape({count});
  for (std::size_t i = 0; i < count; ++i) {
    const int rater = std::uniform_int_distribution(0, user_ids / spacing - 1)(engine);
    who(i) = rater * spacing;
    what(i) = std::uniform_int_distribution(0, films - 1)(engine);
    ratings(i) = noise * normal(engine);
    for (int k = 0; k < hidden_factors; ++k) ratings(i) += tastes(rater, k) * traits(what(i), k);
  }

  sy::set_random_seed(1);
  auto user = sy::Input({.shape = {}, .dtype = sy::int32, .name = "user"});
  auto film = sy::Input({.shape = {}, .dtype = sy::int32, .name = "film"});
  const Embedding users(user_ids, 8,
                        {.embeddings_regularizer = sy::regularizers::L2(1e-5), .sparse = true});
  sy::Model model({user, film}, Dot(1)(users(user), Embedding(films, 8)(film)));
  const auto rate =
      sy::schedules::CosineDecay({.initial_learning_rate = 0.03, .decay_steps = 9000});
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = rate}),
                 .loss = "mse",
                 .metrics = {"rmse"}});
  const auto before = users.weights()[0].value().as<float>();
  const auto start = std::chrono::steady_clock::now();
  const sy::History history =
      model.fit({who, what}, ratings,
                {.batch_size = 256, .epochs = 5, .verbose = 0, .validation_split = 0.1});
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const auto after = users.weights()[0].value().as<float>();
  int moved = 0;
  for (int id = 0; id < user_ids; ++id) moved += after(id, 0) != before(id, 0) ? 1 : 0;
  const double error = history.at("val_rmse").back();
  std::cout << model.optimizer().iterations() << " steps in " << time.count() << " s\n"
            << "rows that learned: " << moved << " of " << user_ids << '\n'
            << "error on held-out ratings: " << error << ", of which noise: " << noise << '\n';
  return error <= 1.2 * noise && moved == user_ids / spacing ? 0 : 1;
}
