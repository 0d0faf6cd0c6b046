// A bidirectional LSTM over padded sequences of digits learns whether the first is above the last.
// Its backward half is then checked against a forward LSTM on reversed sequences.
#include <iostream>
#include <random>
#include <switchyard/switchyard.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

constexpr int most_steps = 12;
constexpr int units = 16;

struct Digits {
  xt::xarray<int> ids;  // 1 to 9, then zeros as padding.
  xt::xarray<int> descends;
};

Digits make_digits(std::size_t rows, unsigned seed) {
  std::mt19937 engine(seed);
  Digits digits{xt::zeros<int>({rows, std::size_t{most_steps}}), xt::zeros<int>({rows})};
  for (std::size_t row = 0; row < rows; ++row) {
    const std::size_t length = 2 + engine() % (most_steps - 1);
    for (std::size_t step = 0; step < length; ++step)
      digits.ids(row, step) = static_cast<int>(1 + engine() % 9);
    digits.descends(row) = digits.ids(row, 0) > digits.ids(row, length - 1) ? 1 : 0;
  }
  return digits;
}

}  // namespace

int main() try {
  sy::set_random_seed(1);
  const Digits train = make_digits(4000, 1);
  const Digits test = make_digits(500, 2);

  auto ids = sy::Input({.shape = {sy::None}, .dtype = sy::int32});
  auto embedded = Embedding(10, 8, {.mask_zero = true})(ids);
  const Bidirectional both_ways(LSTM{units});
  auto summary = both_ways(embedded);
  sy::Model model(ids, Dense(1, "sigmoid")(Dense(16, "relu")(summary)));
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = 0.01}),
                 .loss = "binary_crossentropy",
                 .metrics = {"accuracy"}});
  model.fit(train.ids, train.descends, {.epochs = 4, .verbose = 2});
  const double accuracy = model.evaluate(test.ids, test.descends, {.verbose = 0}).at("accuracy");

  // Going backwards must start at each row's own last digit, not in its padding.
  auto is_digit = ids != 0;
  auto reversed = sy::ops::reverse_sequence(embedded, sy::ops::sum(is_digit, 1));
  const LSTM plain(units);
  auto expected = plain(reversed, {.mask = is_digit});
  const std::vector<sy::Array> weights = both_ways.get_weights();
  plain.set_weights({weights.begin() + 3, weights.end()});
  auto gap = sy::ops::max(sy::ops::abs(sy::ops::split(summary, 2, -1)[1] - expected));
  const auto largest_gap = sy::Model(ids, gap).predict_on_batch(test.ids).item<float>();

  std::cout << "accuracy " << accuracy << ", largest gap to reverse_sequence " << largest_gap
            << '\n';
  return accuracy >= 0.95 && largest_gap < 1e-5 ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
