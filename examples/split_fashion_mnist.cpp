// Five two-class tasks on one trunk. Each row runs, and trains, only the head of its own task.
// Usage: split_fashion_mnist [FOLDER]
#include <switchyard/switchyard.hpp>

#include "fashion_mnist.hpp"

namespace sy = switchyard;
using namespace sy::layers;

int main(int argc, char** argv) try {
  const auto [train, test] = example::load_fashion_mnist(argc, argv);
  sy::set_random_seed(1);

  auto image = sy::Input({.shape = {784}, .name = "image"});
  auto task = sy::Input({.shape = {}, .dtype = sy::int32, .name = "task"});
  std::vector<sy::Layer> heads;
  for (int i = 0; i < 5; ++i) heads.push_back(sy::Sequential({Dense(64, "relu"), Dense(2)}));
  auto trunk = Dense(256, {.activation = "relu", .name = "trunk"})(image);
  sy::Model model({image, task}, SwitchCase(heads, {.name = "heads"})(task, trunk));
  model.summary();

  model.compile({.optimizer = "adam",
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  const auto labels = train.labels.view<int>();
  model.fit({train.pixels, labels / 2}, labels % 2, {.batch_size = 128, .epochs = 5});

  const auto answers = test.labels.view<int>();
  const sy::Logs logs = model.evaluate({test.pixels, answers / 2}, answers % 2, {.verbose = 0});
  return example::report_accuracy(logs.at("accuracy"), 0.985);
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
