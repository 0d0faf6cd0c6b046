// A small convolutional network. Each convolution runs as one op with its bias, relu and pooling.
// Usage: convnet_fashion_mnist [FOLDER]
#include <switchyard/switchyard.hpp>

#include "fashion_mnist.hpp"

namespace sy = switchyard;
using namespace sy::layers;

int main(int argc, char** argv) try {
  const auto [train, test] = example::load_fashion_mnist(argc, argv, {28, 28, 1});
  sy::set_random_seed(1);

  sy::Sequential model({sy::Input({28, 28, 1}), Conv2D(32, 3, {.activation = "relu"}),
                        MaxPooling2D(2), Conv2D(64, 3, {.activation = "relu"}), MaxPooling2D(2),
                        Flatten(), Dense(10)});
  model.summary();

  model.compile({.optimizer = "adam",
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  model.fit(train.pixels, train.labels, {.batch_size = 64, .epochs = 3});

  const sy::Logs logs = model.evaluate(test.pixels, test.labels, {.verbose = 0});
  return example::report_accuracy(logs.at("accuracy"), 0.865);
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
