// Eight experts and a learned gate that sends each image to one of them.
// Usage: mixture_of_experts [FOLDER]
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/settings.hpp>

#include "fashion_mnist.hpp"
#include "timing.hpp"

namespace sy = switchyard;
using namespace sy::layers;

int main(int argc, char** argv) try {
  const auto [train, test] = example::load_fashion_mnist(argc, argv);
  sy::set_random_seed(1);

  constexpr int count = 8;
  std::vector<sy::Layer> experts;
  for (int i = 0; i < count; ++i)
    experts.push_back(sy::Sequential({Dense(256, "relu"), Dense(64)}));
  // Centred features keep one expert from outbidding another on every row.
  const sy::Sequential gate({BatchNormalization(), Dense(count)});
  const Dense classifier(10);
  auto image = sy::Input({784});
  auto features = Dense(128, "relu")(image);
  const MixtureOfExperts mixture(experts,
                                 {.balance_loss_weight = 0.1, .gate = gate, .name = "experts"});
  sy::Model model(image, classifier(mixture(features)));
  model.compile({.optimizer = "adam",
                 .loss = sy::losses::SparseCategoricalCrossentropy({.from_logits = true}),
                 .metrics = {"accuracy"}});
  model.fit(train.pixels, train.labels, {.batch_size = 128, .epochs = 6});

  sy::RouteCounts routes;
  const sy::Logs logs = model.evaluate(test.pixels, test.labels, {.verbose = 0, .routes = &routes});
  bool is_balanced = true;
  for (const auto& [expert, rows] : routes.at("experts")) {
    std::cout << "expert " << expert << ": " << rows << " rows\n";
    is_balanced &= rows * 100 >= 3 * test.labels.size();
  }

  const MixtureOfExperts all(experts, {.top_k = count, .gate = gate});
  std::cout << "predicting with one expert for each row: "
            << example::milliseconds_to_predict(model, test.pixels) << " ms\n"
            << "predicting with every expert: "
            << example::milliseconds_to_predict({image, classifier(all(features))}, test.pixels)
            << " ms\n";
  const int status = example::report_accuracy(logs.at("accuracy"), 0.86);
  return is_balanced ? status : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
