// Makes a metric from its options.
#include "scores/means.hpp"
#include "scores/metric_kinds.hpp"

namespace switchyard {
namespace {

using namespace detail;

Metric make_iou(const char* class_name, int classes, std::optional<std::vector<int>> targets,
                const metrics::IoUOptions& options) {
  const IoUSettings settings{classes,
                             std::move(targets),
                             options.ignore_class,
                             options.sparse_y_true,
                             options.sparse_y_pred,
                             options.axis};
  return make_metric(class_name, {.name = options.name, .iou = settings});
}

metrics::IoUOptions with_one_hot_targets(const metrics::OneHotIoUOptions& options) {
  return {options.name, options.ignore_class, false, options.sparse_y_pred, options.axis};
}

Metric make_count(const char* class_name, const metrics::CountOptions& options) {
  return make_metric(class_name, {.name = options.name, .confusion = {options.thresholds}});
}

}  // namespace

namespace metrics {

Metric Accuracy(const MetricOptions& options) { return make_metric("Accuracy", {options.name}); }
Metric CategoricalAccuracy(const MetricOptions& options) {
  return make_metric("CategoricalAccuracy", {options.name});
}
Metric SparseCategoricalAccuracy(const MetricOptions& options) {
  return make_metric("SparseCategoricalAccuracy", {options.name});
}
Metric MeanAbsoluteError(const MetricOptions& options) {
  return make_metric("MeanAbsoluteError", {options.name});
}
Metric MeanSquaredError(const MetricOptions& options) {
  return make_metric("MeanSquaredError", {options.name});
}
Metric RootMeanSquaredError(const MetricOptions& options) {
  return make_metric("RootMeanSquaredError", {options.name});
}
Metric BinaryAccuracy(const BinaryAccuracyOptions& options) {
  return make_metric("BinaryAccuracy", {.name = options.name, .threshold = options.threshold});
}
Metric TopKCategoricalAccuracy(const TopKOptions& options) {
  return make_metric("TopKCategoricalAccuracy", {.name = options.name, .k = options.k});
}
Metric SparseTopKCategoricalAccuracy(const TopKOptions& options) {
  return make_metric("SparseTopKCategoricalAccuracy", {.name = options.name, .k = options.k});
}
Metric Precision(const ConfusionOptions& options) {
  return make_metric("Precision", {.name = options.name, .confusion = options});
}
Metric Recall(const ConfusionOptions& options) {
  return make_metric("Recall", {.name = options.name, .confusion = options});
}
Metric AUC(const AUCOptions& options) {
  return make_metric("AUC", {.name = options.name, .auc = options});
}
Metric TruePositives(const CountOptions& options) { return make_count("TruePositives", options); }
Metric TrueNegatives(const CountOptions& options) { return make_count("TrueNegatives", options); }
Metric FalsePositives(const CountOptions& options) { return make_count("FalsePositives", options); }
Metric FalseNegatives(const CountOptions& options) { return make_count("FalseNegatives", options); }
Metric CosineSimilarity(const CosineSimilarityOptions& options) {
  return make_metric("CosineSimilarity", {.name = options.name, .axis = options.axis});
}
Metric F1Score(const F1ScoreOptions& options) {
  return make_metric("F1Score",
                     {.name = options.name,
                      .f_score = {.average = options.average, .threshold = options.threshold}});
}
Metric FBetaScore(const FBetaScoreOptions& options) {
  return make_metric("FBetaScore", {.name = options.name, .f_score = options});
}
Metric R2Score(const R2ScoreOptions& options) {
  return make_metric("R2Score", {.name = options.name, .r2 = options});
}
Metric IoU(int num_classes, const std::vector<int>& target_class_ids, const IoUOptions& options) {
  return make_iou("IoU", num_classes, target_class_ids, options);
}
Metric MeanIoU(int num_classes, const IoUOptions& options) {
  return make_iou("MeanIoU", num_classes, {}, options);
}
Metric OneHotIoU(int num_classes, const std::vector<int>& target_class_ids,
                 const OneHotIoUOptions& options) {
  return make_iou("OneHotIoU", num_classes, target_class_ids, with_one_hot_targets(options));
}
Metric OneHotMeanIoU(int num_classes, const OneHotIoUOptions& options) {
  return make_iou("OneHotMeanIoU", num_classes, {}, with_one_hot_targets(options));
}
Metric BinaryIoU(const BinaryIoUOptions& options) {
  return make_metric("BinaryIoU", {.name = options.name,
                                   .threshold = options.threshold,
                                   .iou = {.targets = options.target_class_ids}});
}

Metric MeanMetricWrapper(std::function<Tensor(const Tensor&, const Tensor&)> function,
                         const std::string& name) {
  MetricSpec spec = mean_of_loss(std::move(function));
  spec.name = name;
  return MetricSpec::wrap(std::move(spec));
}

}  // namespace metrics
}  // namespace switchyard
