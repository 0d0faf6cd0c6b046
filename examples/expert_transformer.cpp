// A transformer block whose feed-forward part is a MixtureOfExperts: each token runs one expert.
// It learns to add the first token of a sequence to every token, modulo 6.
#include <iostream>
#include <random>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

constexpr std::size_t steps = 6;
constexpr int symbols = 6;
constexpr int width = 32;

struct Sums {
  xt::xarray<int> tokens, answers;
};

Sums make_sums(std::size_t rows, unsigned seed) {
  std::mt19937 engine(seed);
  Sums sums{xt::zeros<int>({rows, steps}), xt::zeros<int>({rows, steps})};
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t step = 0; step < steps; ++step) {
      sums.tokens(row, step) = static_cast<int>(engine() % symbols);
      sums.answers(row, step) = (sums.tokens(row, step) + sums.tokens(row, 0)) % symbols;
    }
  }
  return sums;
}

sy::Tensor transformer_block(sy::Tensor x) {
  x = LayerNormalization()(x + MultiHeadAttention(2, 16)({x, x}, {.use_causal_mask = true}));
  std::vector<sy::Layer> experts;
  for (int i = 0; i < 4; ++i) experts.push_back(sy::Sequential({Dense(64, "relu"), Dense(width)}));
  return LayerNormalization()(x + MixtureOfExperts(experts, {.name = "experts"})(x));
}

}  // namespace

int main() try {
  sy::set_random_seed(1);
  const Sums train = make_sums(4000, 1);
  const Sums test = make_sums(500, 2);

  auto tokens = sy::Input({.shape = {steps}, .dtype = sy::int32});
  auto x = Embedding(symbols, width)(tokens) + Embedding(steps, width)(sy::ops::arange(steps));
  sy::Model model(tokens, Dense(symbols)(transformer_block(x)));
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = 0.003}),
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  model.fit(train.tokens, train.answers, {.epochs = 6, .verbose = 2});

  sy::RouteCounts routes;
  const sy::Logs logs =
      model.evaluate(test.tokens, test.answers, {.verbose = 0, .routes = &routes});
  std::int64_t routed = 0;
  for (const auto& [expert, rows] : routes.at("experts")) {
    std::cout << "expert " << expert << " took " << rows << " tokens\n";
    routed += rows;
  }
  std::cout << "accuracy " << logs.at("accuracy") << '\n';
  return logs.at("accuracy") >= 0.95 && routed == std::ssize(test.tokens) ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
