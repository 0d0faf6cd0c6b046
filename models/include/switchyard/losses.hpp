#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/initializers.hpp>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard {

namespace detail {
struct LossSpec;
}  // namespace detail

/// A Keras name such as "mse" or "sparse_categorical_crossentropy", the result of a function
/// below, or a function of (y_true, y_pred) that gives a loss for each row.
class Loss {
 public:
  /// No loss, for an output that should have none.
  Loss() = default;
  Loss(const char* name) : Loss(std::string(name)) {}
  Loss(const std::string& name);
  /// A function is not saved with the model: `compile` again after loading.
  template <class F>
  requires(!std::derived_from<F, Loss>) && std::invocable<F, Tensor, Tensor> Loss(F function)
      : Loss(from_function(std::move(function))) {}

  /// The loss of a batch, as a scalar in the graph. It obeys the mask of `y_pred`.
  Tensor operator()(const Tensor& y_true, const Tensor& y_pred,
                    const Tensor& sample_weight = {}) const;

 private:
  friend struct detail::LossSpec;
  static Loss from_function(std::function<Tensor(const Tensor&, const Tensor&)> function);

  std::shared_ptr<const detail::LossSpec> spec_;
};

/// `reduction` is "sum_over_batch_size", "mean", "mean_with_sample_weight", "sum" or "none". With
/// "none", a call gives each row's loss, and `fit` descends on their sum but logs their mean.
namespace losses {

struct LossOptions {
  std::string reduction = "sum_over_batch_size";
};
struct HuberOptions {
  double delta = 1;
  std::string reduction = "sum_over_batch_size";
};
struct CrossentropyOptions {
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
};
struct SparseCrossentropyOptions {
  bool from_logits = false;
  std::optional<std::int64_t> ignore_class{};
  std::string reduction = "sum_over_batch_size";
};
struct CosineSimilarityOptions {
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
};
struct BinaryFocalOptions {
  bool apply_class_balancing = false;
  double alpha = 0.25;
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
};
struct CategoricalFocalOptions {
  std::vector<double> alpha{0.25};  ///< One for all classes, or one for each.
  double gamma = 2;
  bool from_logits = false;
  double label_smoothing = 0;
  int axis = -1;
  std::string reduction = "sum_over_batch_size";
};
struct DiceOptions {
  std::string reduction = "sum_over_batch_size";
  std::vector<int> axis{};  ///< What one overlap covers. The default is the whole batch.
};
struct TverskyOptions {
  double alpha = 0.5;  ///< Weighs the targets that were missed.
  double beta = 0.5;   ///< Weighs what was predicted outside them.
  std::string reduction = "sum_over_batch_size";
  std::vector<int> axis{};
};

Loss MeanSquaredError(const LossOptions& options = {});
Loss MeanAbsoluteError(const LossOptions& options = {});
Loss MeanAbsolutePercentageError(const LossOptions& options = {});
Loss MeanSquaredLogarithmicError(const LossOptions& options = {});
Loss Huber(const HuberOptions& options = {});
Loss LogCosh(const LossOptions& options = {});
Loss Poisson(const LossOptions& options = {});
Loss CosineSimilarity(const CosineSimilarityOptions& options = {});
Loss KLDivergence(const LossOptions& options = {});
Loss Hinge(const LossOptions& options = {});
Loss SquaredHinge(const LossOptions& options = {});
Loss CategoricalHinge(const LossOptions& options = {});
/// An output that comes straight from a sigmoid or softmax is scored from its logits.
Loss BinaryCrossentropy(const CrossentropyOptions& options = {});
Loss CategoricalCrossentropy(const CrossentropyOptions& options = {});
Loss SparseCategoricalCrossentropy(const SparseCrossentropyOptions& options = {});
Loss BinaryFocalCrossentropy(const BinaryFocalOptions& options = {});
Loss CategoricalFocalCrossentropy(const CategoricalFocalOptions& options = {});
Loss Dice(const DiceOptions& options = {});
Loss Tversky(const TverskyOptions& options = {});
/// For logits of shape (rows, steps, classes), where class 0 is the blank, and labels of shape
/// (rows, length) that end in zeros. A row with too few steps for its labels has an infinite loss.
Loss CTC(const LossOptions& options = {});

}  // namespace losses
}  // namespace switchyard
