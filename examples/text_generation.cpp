// A small mixture-of-experts transformer learns English from whole passages. The same model then
// writes a character at a time, through a stream that keeps its keys and values.
// Usage: text_generation [EPOCHS [FILE...]]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <numeric>
#include <random>
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>

namespace sy = switchyard;
using namespace sy::layers;

namespace {

constexpr int symbols = 128;  // ASCII.
constexpr int width = 64;
constexpr int passage = 64;
constexpr int batch_size = 16;

using Text = std::vector<int>;

Text read_text(std::vector<std::string> files) {
  if (files.empty()) {
    for (const char* name : {"education", "literature", "people", "science", "wisdom", "work"})
      files.push_back(std::string("/usr/share/games/fortunes/") + name);
  }
  Text text;
  for (const std::string& file : files) {
    std::ifstream in(file);
    if (!in) {
      throw sy::Error("cannot read " + file +
                      ". Run `sudo apt-get install fortunes`, or name text files of your own");
    }
    std::copy_if(std::istreambuf_iterator<char>(in), {}, std::back_inserter(text),
                 [](unsigned char byte) { return byte < symbols; });
  }
  return text;
}

// Each row of `next` is that of `characters`, one step on.
struct Passages {
  sy::Array characters, next;
};

// Every twentieth passage is held out.
Passages cut_passages(const Text& text, bool held_out) {
  Text characters, next;
  for (std::int64_t i = 0; (i + 1) * passage < std::ssize(text); ++i) {
    if ((i % 20 == 0) != held_out) continue;
    std::copy_n(text.begin() + i * passage, passage, std::back_inserter(characters));
    std::copy_n(text.begin() + i * passage + 1, passage, std::back_inserter(next));
  }
  const sy::Shape shape{characters.size() / passage, passage};
  return {sy::Array::from(characters, shape), sy::Array::from(next, shape)};
}

// The loss of guessing from the last character alone, by smoothed counts of pairs.
double bigram_loss(const Passages& train, const Passages& test) {
  constexpr double smoothing = 0.05;
  std::map<std::pair<int, int>, double> pairs;
  std::map<int, double> singles;
  for (std::size_t i = 0; const int first : train.characters.values<int>()) {
    ++pairs[{first, train.next.values<int>()[i++]}];
    ++singles[first];
  }
  double loss = 0;
  for (std::size_t i = 0; const int first : test.characters.values<int>()) {
    const double seen = pairs[{first, test.next.values<int>()[i++]}];
    loss -= std::log((seen + smoothing) / (singles[first] + smoothing * symbols));
  }
  return loss / static_cast<double>(test.characters.size());
}

// A causal convolution gives the order of the characters, and attention has a window. Nothing then
// depends on a position, so a stream can go on for ever.
sy::Model make_transformer() {
  auto characters = sy::Input({.shape = {sy::None}, .dtype = sy::int32});
  auto x = LayerNormalization()(Embedding(symbols, width)(characters));
  x = x + Conv1D(width, 4, {.padding = "causal", .activation = "relu"})(x);
  for (int block = 0; block < 2; ++block) {
    const MultiHeadAttention attention(4, width / 4, {.sliding_window = passage / 2});
    const auto normed = LayerNormalization()(x);
    x = x + attention(normed, normed, {.use_causal_mask = true});
    std::vector<sy::Layer> experts;
    for (int i = 0; i < 4; ++i)
      experts.push_back(sy::Sequential({Dense(2 * width, "relu"), Dense(width)}));
    x = x + MixtureOfExperts(experts)(LayerNormalization()(x));
  }
  return {characters, Dense(symbols)(LayerNormalization()(x))};
}

// Draws one of the `k` likeliest characters.
int sample_top_k(std::span<const float> logits, int k, std::mt19937& engine) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::partial_sort(order, order.begin() + k, std::greater(),
                            [&](std::size_t id) { return logits[id]; });
  std::vector<double> odds;
  for (const std::size_t id : std::span(order.begin(), order.begin() + k))
    odds.push_back(std::exp(logits[id] - logits[order[0]]));
  std::discrete_distribution<std::size_t> choose(odds.begin(), odds.end());
  return static_cast<int>(order[choose(engine)]);
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 8;
  if (epochs < 1) throw sy::Error("usage: text_generation [EPOCHS [FILE...]]");
  const Text corpus = read_text({argv + std::min(argc, 2), argv + argc});
  const Passages train = cut_passages(corpus, false), test = cut_passages(corpus, true);

  sy::set_random_seed(1);
  const sy::Model model = make_transformer();
  const std::int64_t batches = epochs * train.characters.shape()[0] / batch_size + 1;
  const auto rate =
      sy::schedules::CosineDecay({.initial_learning_rate = 0.01, .decay_steps = batches});
  model.compile({.optimizer = sy::optimizers::Adam({.learning_rate = rate}),
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true})});
  model.fit(train.characters, train.next, {.batch_size = batch_size, .epochs = epochs});
  const double loss = model.evaluate(test.characters, test.next, {.verbose = 0}).at("loss");
  const double baseline = bigram_loss(train, test);
  std::cout << "held-out loss: " << loss << ", against a bigram model's " << baseline << "\n\n";

  // The prompt goes in as one piece, and then each new character by itself.
  const std::string prompt = "The secret of life is ";
  sy::Predictor stream = model.predictor({.streaming = true, .max_steps = std::ssize(prompt)});
  Text text(prompt.begin(), prompt.end());
  std::vector<float> streamed;
  std::mt19937 engine(1);
  constexpr int tokens = 500;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < tokens; ++i) {
    const std::span<const int> piece = std::span(text).last(i == 0 ? prompt.size() : 1);
    std::ranges::copy(piece, stream.input<int>(0).begin());
    stream.run(1, std::ssize(piece));
    const std::span<const float> logits = stream.output<float>(0);
    streamed.insert(streamed.end(), logits.begin(), logits.end());
    text.push_back(sample_top_k(logits.last(symbols), 5, engine));
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout << std::string(text.begin(), text.end()) << "\n\n"
            << std::lround(tokens / elapsed.count()) << " tokens a second\n";

  text.pop_back();  // The stream has not read the last one.
  const sy::Array whole = model.predict(sy::Array::from(text, {1, text.size()}));
  const bool agrees = std::ranges::equal(streamed, whole.values<float>(),
                                         [](float a, float b) { return std::abs(a - b) < 1e-3F; });
  std::cout << "the streamed logits " << (agrees ? "equal" : "differ from") << " predict's\n";
  return agrees && loss < baseline - 0.4 ? 0 : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
