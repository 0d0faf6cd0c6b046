#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/tensor.hpp>

namespace switchyard {

namespace detail {
struct MetricSpec;
}  // namespace detail

/// A Keras name such as "accuracy", "mae" or "auc", the name of any loss, or the result of a
/// function below. "accuracy" is binary, categorical or sparse according to the shapes.
class Metric {
 public:
  Metric(const char* name) : Metric(std::string(name)) {}
  Metric(const std::string& name);

 private:
  friend struct detail::MetricSpec;
  Metric() = default;

  std::shared_ptr<const detail::MetricSpec> spec_;
};

/// `name` is the key in Logs; the default is the function's name in snake case.
namespace metrics {

struct MetricOptions {
  std::string name{};
};
struct BinaryAccuracyOptions {
  std::string name{};
  double threshold = 0.5;
};
struct TopKOptions {
  int k = 5;
  std::string name{};
};
struct ConfusionOptions {
  /// One threshold; the default is 0.5, or none with `top_k`.
  std::optional<double> thresholds{};
  std::optional<int> top_k{};
  std::optional<int> class_id{};
  std::string name{};
};
struct AUCOptions {
  int num_thresholds = 200;
  std::string curve = "ROC";                       ///< Or "PR".
  std::string summation_method = "interpolation";  ///< Or "minoring", "majoring".
  std::string name{};
  bool from_logits = false;
};

/// The share of predictions that equal their targets.
Metric Accuracy(const MetricOptions& options = {});
Metric BinaryAccuracy(const BinaryAccuracyOptions& options = {});
Metric CategoricalAccuracy(const MetricOptions& options = {});
Metric SparseCategoricalAccuracy(const MetricOptions& options = {});
Metric TopKCategoricalAccuracy(const TopKOptions& options = {});
Metric SparseTopKCategoricalAccuracy(const TopKOptions& options = {});
Metric MeanAbsoluteError(const MetricOptions& options = {});
Metric MeanSquaredError(const MetricOptions& options = {});
Metric RootMeanSquaredError(const MetricOptions& options = {});
Metric Precision(const ConfusionOptions& options = {});
Metric Recall(const ConfusionOptions& options = {});
Metric AUC(const AUCOptions& options = {});
/// The mean of a function of (y_true, y_pred). It is not saved with the model.
Metric MeanMetricWrapper(std::function<Tensor(const Tensor&, const Tensor&)> function,
                         const std::string& name);

}  // namespace metrics
}  // namespace switchyard
