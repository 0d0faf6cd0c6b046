#pragma once

#include <atomic>
#include <mutex>
#include <switchyard/model.hpp>

#include "base/builtin.hpp"
#include "base/call.hpp"
#include "core/random.hpp"

namespace switchyard::detail {

class PredictionPlans;
class Trainer;

struct ModelGraph {
  ModelGraph(const Tensors& inputs, const Tensors& outputs);

  Function function;  // Its results are the outputs, then their masks.
  MaskLayout layout;
  std::vector<std::string> input_names, output_names;

  Tensors outputs() const { return layout.restore(function.results); }
  // The graph with its layers inlined, on the same inputs.
  Function lowered(bool training) const;
};

// The calls and ops of a graph of layers, without leaves, deepest first. Keras derives the places
// of weights in a file from this order. The calls of a shared layer stand together.
Nodes keras_order(const Function& graph);

// The batch that `fit` would take next.
struct Bookmark {
  int epoch = 0;
  Index batch = 0;
  // How the epoch was cut, if `batch` is not 0. A source has no count of batches.
  Index batch_size = 0;
  Index batches = 0;
};

class ModelImpl : public BuiltinLayer {
 public:
  ModelImpl(const Tensors& inputs, const Tensors& outputs, const LayerOptions& options,
            std::uint64_t first_seed = next_seed());
  // An empty Sequential.
  explicit ModelImpl(const LayerOptions& options, std::uint64_t first_seed = next_seed());
  ~ModelImpl() override;

  std::string class_name() const override { return is_sequential_ ? "Sequential" : "Functional"; }
  std::string module() const override {
    return is_sequential_ ? "keras" : "keras.src.models.functional";
  }
  Tensors call(const Tensors& inputs) override;

  bool is_sequential() const { return is_sequential_; }
  // A Sequential's layers in order, with any repeats.
  const std::vector<Layer>& chain() const { return chain_; }
  void add(const Sequential::Item& item);

  // Throws for a Sequential that has not met an input yet.
  const ModelGraph& graph();
  // As graph(), but such a Sequential takes its shape from `x`.
  const ModelGraph& graph_for(const Feed& x);

  // Defined with their classes.
  std::shared_ptr<PredictionPlans> prediction_plans();
  // Throws before compile.
  Trainer& trainer();

  std::shared_ptr<Trainer> compiled;
  Metadata metadata;
  Bookmark bookmark;
  // Dropout and shuffling depend on these two alone, so saving them resumes training exactly.
  std::uint64_t seed;
  std::uint64_t steps = 0;
  // Runs that draw random numbers without being training steps.
  std::atomic<std::uint64_t> extra_draws{0};
  std::atomic<bool> stop_requested{false};
  bool is_validating = false;  // Whether the current fit has validation data.

 private:
  bool is_sequential_;
  std::vector<Layer> chain_;
  Tensor chain_input_, chain_output_;  // The output is undefined until the graph is needed.
  std::recursive_mutex mutex_;         // Many threads may make the first predict at once.
  std::unique_ptr<ModelGraph> graph_;
  std::shared_ptr<PredictionPlans> prediction_plans_;
};

ModelImpl& impl_of(const Model& model);
// `layer` must be a model.
Model as_model(const Layer& layer);
// The variables that stateful layers carry from run to run.
Tensors state_variables(const Function& graph);

}  // namespace switchyard::detail
