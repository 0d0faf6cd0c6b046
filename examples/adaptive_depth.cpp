// One shared block repeats on each image until the classifier is confident about it.
// Usage: adaptive_depth [FOLDER]
#include <switchyard/layers.hpp>
#include <switchyard/model.hpp>
#include <switchyard/ops.hpp>
#include <switchyard/settings.hpp>

#include "fashion_mnist.hpp"
#include "timing.hpp"

namespace sy = switchyard;
namespace ops = sy::ops;
using namespace sy::layers;
using sy::Tensor;

int main(int argc, char** argv) try {
  const auto [train, test] = example::load_fashion_mnist(argc, argv);
  sy::set_random_seed(1);

  constexpr int depth = 6;
  const sy::Sequential block({Dense(256, "relu"), Dense(96)});
  const Dense classifier(10, "softmax");
  const auto refine = [&](Tensor h) { return h + 0.5 * block(h); };
  auto image = sy::Input({784});
  auto features = Dense(96, "relu")(image);

  // Training scores the answer after every turn, so that any of them may be the last.
  const auto answer_each_turn = [&](Tensor h) {
    const Tensor next = refine(h);
    return sy::Tensors{next, next};
  };
  const auto [last, turns] =
      ops::scan(answer_each_turn, {features}, {}, {.axis = 1, .length = depth});
  const sy::Model trainer(image, {classifier(features), classifier(turns[0])});
  sy::Array repeated = sy::Array::zeros({train.labels.size(), depth}, sy::int32);
  for (std::size_t i = 0; int& label : repeated.mutable_values<int>())
    label = train.labels.values<int>()[i++ / depth];
  trainer.compile({.optimizer = "adam", .loss = "sparse_categorical_crossentropy"});
  trainer.fit(train.pixels, {train.labels, repeated}, {.batch_size = 256, .epochs = 5});

  const auto is_unsure = [&](Tensor h) { return ops::max(classifier(h), 1) < 0.9; };
  const sy::Tensors early = ops::while_loop(is_unsure, refine, {features},
                                            {.maximum_iterations = depth, .name = "depth"});
  const sy::Model adaptive(image, classifier(early[0])), full(image, classifier(last[0]));
  sy::RouteCounts routes;
  const auto score = [&, &test = test](const char* name, const sy::Model& model) {
    model.compile({.loss = "sparse_categorical_crossentropy", .metrics = {"accuracy"}});
    const sy::Logs logs =
        model.evaluate(test.pixels, test.labels, {.verbose = 0, .routes = &routes});
    std::cout << name << ": accuracy " << logs.at("accuracy") << ", "
              << example::milliseconds_to_predict(model, test.pixels) << " ms\n";
    return logs.at("accuracy");
  };
  const double at_full_depth = score("at full depth", full);
  const double accuracy = score("until confident", adaptive);

  double mean_turns = 0;
  for (const auto& [count, rows] : routes.at("depth")) {
    std::cout << count << " turns: " << rows << " rows\n";
    mean_turns += std::stod(count) * static_cast<double>(rows);
  }
  mean_turns /= static_cast<double>(test.labels.size());
  std::cout << "turns on average: " << mean_turns << " of " << depth << '\n';
  const int status = example::report_accuracy(accuracy, std::max(0.85, at_full_depth - 0.005));
  return mean_turns <= depth / 2.0 ? status : 1;
} catch (const sy::Error& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
