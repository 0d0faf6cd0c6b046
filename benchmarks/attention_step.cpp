// attention_step plain|causal ROWS STEPS HEADS HEAD_SIZE
//
// Times training steps of one self-attention layer. peers/attention sets this against PyTorch.
#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>
#include <switchyard/input.hpp>
#include <switchyard/layers/attention.hpp>
#include <switchyard/model.hpp>

#include "resident_memory.hpp"

namespace sy = switchyard;

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv + 1, argv + argc);
  if (args.size() != 5) {
    std::cerr << "usage: attention_step plain|causal ROWS STEPS HEADS HEAD_SIZE\n";
    return 2;
  }
  const int rows = std::stoi(args[1]), steps = std::stoi(args[2]);
  const int heads = std::stoi(args[3]), head_size = std::stoi(args[4]);
  const sy::Tensor input = sy::Input({steps, heads * head_size});
  const sy::Model model(input, sy::layers::MultiHeadAttention(heads, head_size)(
                                   input, input, {.use_causal_mask = args[0] == "causal"}));
  model.compile({.optimizer = "adam", .loss = "mse"});
  const sy::Initializer normal = sy::initializers::RandomNormal({.stddev = 1});
  const sy::Array x = normal({rows, steps, heads * head_size});
  const sy::Array y = normal(x.shape());

  const double before = benchmarks::status_mib("VmRSS");
  std::chrono::duration<double> fastest(std::numeric_limits<double>::infinity());
  for (int step = 0; step < 3; ++step) {
    const auto start = std::chrono::steady_clock::now();
    model.train_on_batch(x, y);
    fastest = std::min<decltype(fastest)>(fastest, std::chrono::steady_clock::now() - start);
  }
  std::cout << R"({"seconds": )" << fastest.count() << R"(, "added_mib": )"
            << benchmarks::status_mib("VmHWM") - before << "}\n";
}
