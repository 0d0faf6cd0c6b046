#pragma once

#include <concepts>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <string>
#include <switchyard/feed.hpp>
#include <switchyard/file_options.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/predictor.hpp>
#include <switchyard/training.hpp>
#include <vector>

namespace switchyard {

struct PredictOptions {
  std::int64_t batch_size = 32;
  /// The value of `ops::training()`. Weights and statistics never change.
  bool training = false;
  RouteCounts* routes = nullptr;
  /// If not 0, each sequence goes through a streaming Predictor in pieces of this many steps.
  std::int64_t stream_steps = 0;
};

/// Lists of texts by name, such as the names of a model's classes.
using Metadata = std::map<std::string, std::vector<std::string>, std::less<>>;

struct GradientOptions {
  /// Only these get gradients, and the rest of the backward pass is skipped.
  std::optional<std::vector<Variable>> weights{};
};

/// What `load_weights` left out.
struct SkippedWeight {
  /// It keeps its values. Undefined for weights of the file that the model has no place for.
  Variable weight;
  std::string reason;
};

/// One tensor or several.
struct TensorList : Tensors {
  using Tensors::Tensors;
  TensorList(const Tensor& tensor) : Tensors{tensor} {}
  TensorList(Tensors tensors) : Tensors(std::move(tensors)) {}
};

/// A graph of layers and ops between Inputs and outputs; a shared handle, and itself a Layer.
///
/// Any number of threads may call `predict` at once, but not while the model trains or its weights
/// are set: use a Predictor for that. A step that throws changes nothing.
class Model : public Layer {
 public:
  /// Stands for no model. Using it throws.
  Model() = default;
  /// Throws if an output needs an Input that is not among `inputs`. Any other tensor among them is
  /// replaced by a new Input, named after its layer. So is its mask, if that is used: as a further
  /// input, whose name ends in "_mask".
  Model(const TensorList& inputs, const TensorList& outputs, LayerOptions options = {});

  Tensors inputs() const;
  Tensors outputs() const;
  std::vector<std::string> input_names() const;
  /// The names of the layers that give the outputs.
  std::vector<std::string> output_names() const;
  /// In Keras's order, without Inputs and ops.
  std::vector<Layer> layers() const;
  /// Also searches nested models and branches. Throws if there is none.
  Layer get_layer(const std::string& name) const;
  /// The first output of one of `layers()`, to build another model on. Throws unless this model
  /// calls that layer exactly once.
  Tensor output_of(const std::string& layer) const;
  /// A model in which the named inputs are fixed, without the branches, layers and inputs that this
  /// leaves unused. It shares the weights, and is not compiled. A value broadcasts to the shape of
  /// its input, and stands for every row if that has a batch axis.
  Model specialize(const std::map<std::string, Array>& values) const;

  /// Adds the sum of `loss`, which is made from the model's tensors, to its loss, and logs it under
  /// `name`. Layers that only it uses join the model. Throws for a Sequential.
  void add_loss(const Tensor& loss, const std::string& name) const;
  /// Adapts each Normalization, each Discretization with `num_bins`, and each lookup that has no
  /// vocabulary, in order, to the values that reach it. Throws if there is no layer of these kinds,
  /// or if one inside a branch or a loop has never been adapted.
  void adapt(const Feed& x) const;
  void compile(CompileOptions options) const;
  /// Throws before `compile`.
  Optimizer optimizer() const;

  /// Makes no copy of the data. Throws, before the step is applied, if a loss, a gradient or a new
  /// statistic or state is not finite.
  History fit(const Feed& x, const Feed& y, const FitOptions& options = {}) const;
  /// The source cuts and shuffles its own batches.
  History fit(const BatchSource& source, const FitOptions& options = {}) const;
  /// For callbacks: ends `fit` after the current step.
  void stop_training() const;
  Logs evaluate(const Feed& x, const Feed& y, const EvaluateOptions& options = {}) const;
  Logs evaluate(const BatchSource& source, const EvaluateOptions& options = {}) const;
  Outputs predict(const Feed& x, const PredictOptions& options = {}) const;

  /// These take their arrays as one batch.
  Logs train_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight = {}) const;
  Logs test_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight = {}) const;
  Outputs predict_on_batch(const Feed& x) const;
  /// Of the compiled loss, with penalties, in training mode. Changes no weight or statistic.
  Gradients gradients(const Feed& x, const Feed& y, const Feed& sample_weight = {}) const;
  Gradients gradients(const Feed& x, const Feed& y, const Feed& sample_weight,
                      const GradientOptions& options) const;
  /// Moves the statistics of BatchNormalization as a training step on this batch would. Throws,
  /// and changes nothing, if one would not be finite.
  void update_statistics(const Feed& x) const;
  /// Sets each real weight to `(1 - rate) * weight + rate * source's`, in place and in the order of
  /// `weights()`. Throws, and changes nothing, unless the count and every shape match.
  void blend_weights(const Model& source, double rate) const;
  /// For shuffling and random ops, in place of the seed that the model was made or saved with.
  void set_random_seed(std::uint64_t seed) const;

  Predictor predictor(const PredictorOptions& options = {}) const;
  /// Zeroes the states of stateful layers.
  void reset_states() const;

  /// Yours to fill; `save` and `load_model` keep it. Keys that start with "switchyard." are taken.
  Metadata& metadata() const;

  /// Writes a `.keras` file with the layers, the weights and all that resumes training exactly. If
  /// it fails or is killed, an earlier file at `path` stays whole. Throws rather than write
  /// what `load_model` would refuse.
  void save(const std::filesystem::path& path) const;
  void save(const std::filesystem::path& path, const SaveOptions& options) const;
  /// Writes what the model predicts, for other engines, in the format that the extension names:
  /// `.safetensors` for the small runtime, or `.onnx`. Throws, with the layer's name, if the format
  /// cannot hold a part of it. As with `save`, an earlier file stays whole if it fails.
  void export_to(const std::filesystem::path& path) const;
  /// The weights alone, as Keras's `.weights.h5`.
  void save_weights(const std::filesystem::path& path) const;
  /// From such a file or a whole model's. Throws, and changes nothing, unless every weight fits.
  /// Branches are matched by key.
  void load_weights(const std::filesystem::path& path) const;
  std::vector<SkippedWeight> load_weights(const std::filesystem::path& path,
                                          const LoadWeightsOptions& options) const;

  /// Writes a table of the layers, with the branches of each conditional, to `out` or std::cout.
  void summary(std::ostream& out) const;
  void summary() const;

 protected:
  explicit Model(std::shared_ptr<LayerImpl> impl) : Layer(std::move(impl)) {}
};

/// A chain of layers. Without an Input at its head, it is built by its first call or feed.
class Sequential : public Model {
 public:
  /// A layer, or the Input.
  class Item {
   public:
    Item(Layer layer) : parts_{std::move(layer), {}} {}
    Item(Tensor input) : parts_{{}, std::move(input)} {}

   private:
    friend struct detail::Access;
    struct {
      Layer layer;
      Tensor input;
    } parts_;
  };

  Sequential();
  explicit Sequential(std::initializer_list<Item> items, LayerOptions options = {});
  template <std::same_as<std::vector<Layer>> Layers>
  explicit Sequential(const Layers& chain, LayerOptions options = {})
      : Sequential({}, std::move(options)) {
    for (const Layer& layer : chain) add(layer);
  }

  /// Throws if an Input does not come first.
  void add(const Item& item) const;
};

/// The same architecture with new layers, not compiled. Weights come from their initializers; those
/// that have none, as in a loaded layer of your own, are copied. Throws where `save` would.
Model clone_model(const Model& model);

}  // namespace switchyard
