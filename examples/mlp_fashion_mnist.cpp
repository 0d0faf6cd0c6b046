// A plain 784-256-128-10 network. Usage: mlp_fashion_mnist [FOLDER]
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/settings.hpp>

#include "fashion_mnist.hpp"

namespace sy = switchyard;
using namespace sy::layers;

int main(int argc, char** argv) try {
  const auto [train, test] = example::load_fashion_mnist(argc, argv);
  sy::set_random_seed(1);

  sy::Sequential model(
      {sy::Input({784}), Dense(256, "relu"), Dense(128, "relu"), Dense(10, "softmax")});
  model.compile(
      {.optimizer = "adam", .loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
  model.fit(train.pixels, train.labels, {.batch_size = 128, .epochs = 5});

  const sy::Logs logs = model.evaluate(test.pixels, test.labels, {.verbose = 0});
  return example::report_accuracy(logs.at("accuracy"), 0.865);
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
