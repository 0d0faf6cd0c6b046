#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <switchyard/tensor.hpp>
#include <vector>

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
struct CountOptions {
  double thresholds = 0.5;  ///< One threshold.
  std::string name{};
};
struct CosineSimilarityOptions {
  std::string name{};
  int axis = -1;
};
struct F1ScoreOptions {
  std::string average = "macro";  ///< Or "micro", "weighted".
  /// Without one, each row predicts its highest class.
  std::optional<double> threshold{};
  std::string name{};
};
struct FBetaScoreOptions {
  std::string average = "macro";
  double beta = 1;
  std::optional<double> threshold{};
  std::string name{};
};
struct R2ScoreOptions {
  std::string class_aggregation = "uniform_average";  ///< Or "variance_weighted_average".
  int num_regressors = 0;
  std::string name{};
};
/// A sparse side holds class numbers. The other kind has a score for each class along `axis`.
struct IoUOptions {
  std::string name{};
  std::optional<int> ignore_class{};
  bool sparse_y_true = true;
  bool sparse_y_pred = true;
  int axis = -1;
};
struct OneHotIoUOptions {
  std::string name{};
  std::optional<int> ignore_class{};
  bool sparse_y_pred = false;
  int axis = -1;
};
struct BinaryIoUOptions {
  std::vector<int> target_class_ids{0, 1};
  double threshold = 0.5;
  std::string name{};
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
Metric TruePositives(const CountOptions& options = {});
Metric TrueNegatives(const CountOptions& options = {});
Metric FalsePositives(const CountOptions& options = {});
Metric FalseNegatives(const CountOptions& options = {});
/// Unlike the loss, it is not negated.
Metric CosineSimilarity(const CosineSimilarityOptions& options = {});
/// Targets have a 0 or 1 for each class.
Metric F1Score(const F1ScoreOptions& options = {});
Metric FBetaScore(const FBetaScoreOptions& options = {});
Metric R2Score(const R2ScoreOptions& options = {});
/// Intersection over union, averaged over those target classes that occur. A number that is no
/// class is left out. The default names are Keras's: "io_u", "mean_io_u" and so on.
Metric IoU(int num_classes, const std::vector<int>& target_class_ids,
           const IoUOptions& options = {});
Metric MeanIoU(int num_classes, const IoUOptions& options = {});
Metric OneHotIoU(int num_classes, const std::vector<int>& target_class_ids,
                 const OneHotIoUOptions& options = {});
Metric OneHotMeanIoU(int num_classes, const OneHotIoUOptions& options = {});
Metric BinaryIoU(const BinaryIoUOptions& options = {});
/// The mean of a function of (y_true, y_pred). It is not saved with the model.
Metric MeanMetricWrapper(std::function<Tensor(const Tensor&, const Tensor&)> function,
                         const std::string& name);

}  // namespace metrics
}  // namespace switchyard
