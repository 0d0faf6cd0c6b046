#include "scores/metric_kinds.hpp"

#include <cmath>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "scores/codecs.hpp"
#include "scores/confusion.hpp"
#include "scores/means.hpp"
#include "scores/targets.hpp"

namespace switchyard::detail {
namespace {

using namespace ops;

Tensor binary_matches(const Tensor& y_true, const Tensor& y_pred, double threshold) {
  return dense_targets(y_true, y_pred) == cast(y_pred > threshold, y_pred.dtype());
}

Tensor labels_of(const Tensor& one_hot_targets, const Tensor& y_pred) {
  return argmax(dense_targets(one_hot_targets, y_pred), -1);
}

Tensor label_matches(const Tensor& labels, const Tensor& y_pred) {
  const Tensor chosen = argmax(y_pred, -1);
  return chosen == dense_targets(labels, as_real(chosen));
}

Tensor in_top_k(const Tensor& labels, const Tensor& y_pred, int k) {
  const Tensor score = take_along_axis(y_pred, expand_dims(cast(labels, int32), -1), -1);
  return sum(y_pred > score, -1) < k;
}

void top_k_fields(Fields& f, MetricSettings& settings) {
  f("k", settings.k);
  f.fixed("from_sorted_ids", false);
  require(settings.k >= 1, "k must be at least 1, got {}", settings.k);
}

void confusion_fields(Fields& f, MetricSettings& settings) {
  f("thresholds", settings.confusion.thresholds);
  f("top_k", settings.confusion.top_k);
  f("class_id", settings.confusion.class_id);
}

void auc_fields(Fields& f, MetricSettings& settings) {
  f("num_thresholds", settings.auc.num_thresholds);
  f("curve", settings.auc.curve);
  f("summation_method", settings.auc.summation_method);
  f("from_logits", settings.auc.from_logits);
  f.fixed("multi_label", false);
  for (const char* key : {"thresholds", "label_weights"}) f.fixed(key, {});
  f.ignored("num_labels");
}

void count_fields(Fields& f, MetricSettings& settings) {
  f("thresholds", settings.confusion.thresholds);
}

// With null, Keras gives a score for each class. A figure here is one number, so it is their mean.
void average_field(Fields& f, const char* key, std::string& average) {
  std::optional<std::string> given = average;
  f(key, given);
  average = given.value_or(average);
}

void f1_fields(Fields& f, MetricSettings& settings) {
  average_field(f, "average", settings.f_score.average);
  f("threshold", settings.f_score.threshold);
}

void f_beta_fields(Fields& f, MetricSettings& settings) {
  f1_fields(f, settings);
  f("beta", settings.f_score.beta);
}

void r2_fields(Fields& f, MetricSettings& settings) {
  average_field(f, "class_aggregation", settings.r2.class_aggregation);
  f("num_regressors", settings.r2.num_regressors);
}

// Keras counts in this dtype, which is an integer one by default.
void counting_dtype_field(Fields& f, IoUSettings& iou) {
  std::optional<std::string> dtype = iou.cuts_weights ? "int32" : "float32";
  f("dtype", dtype);
  iou.cuts_weights = !dtype.value_or("").starts_with("float");
}

template <bool IsOneHot, bool HasTargets>
void iou_fields(Fields& f, MetricSettings& settings) {
  IoUSettings& iou = settings.iou;
  if (IsOneHot) iou.sparse_y_true = false;
  if (IsOneHot && f.is_reading()) iou.sparse_y_pred = false;
  f.required("num_classes", iou.classes);
  if (HasTargets) f.required("target_class_ids", iou.targets);
  f("ignore_class", iou.ignore_class);
  if (!IsOneHot) f("sparse_y_true", iou.sparse_y_true);
  f("sparse_y_pred", iou.sparse_y_pred);
  f("axis", iou.axis);
  counting_dtype_field(f, iou);
}

void binary_iou_fields(Fields& f, MetricSettings& settings) {
  f.unless_default("target_class_ids", settings.iou.targets);
  f("threshold", settings.threshold);
  counting_dtype_field(f, settings.iou);
}

MetricSpec iou(const MetricSettings& settings) { return iou_metric(settings.iou); }

MetricSpec binary_iou(const MetricSettings& settings) {
  return iou_metric({.classes = 2,
                     .targets = settings.iou.targets,
                     .threshold = settings.threshold,
                     .cuts_weights = settings.iou.cuts_weights});
}

MetricSpec f_score_spec(const MetricSettings& settings) { return f_score_metric(settings.f_score); }

template <bool IsRight, bool IsPositive>
MetricSpec confusion_count(const MetricSettings& settings) {
  return count_metric(settings.confusion, IsRight, IsPositive);
}

MetricSpec cosine_similarity_spec(const MetricSettings& settings) {
  return mean_of([loss = losses::CosineSimilarity({settings.axis})](const Tensor& y_true,
                                                                    const Tensor& y_pred) {
    return -LossSpec::of(loss)->terms(y_true, y_pred).values;
  });
}

MetricSpec root_mean_squared_error(const MetricSettings& /*settings*/) {
  MetricSpec spec = mean_of_loss("mse");
  spec.result = [mean = spec.result](std::span<const double> totals) {
    return std::sqrt(mean(totals));
  };
  spec.is_mean = false;
  return spec;
}

constexpr std::array metric_kinds{
    MetricKind{"Accuracy",
               [](const MetricSettings&) {
                 return mean_of([](const Tensor& y_true, const Tensor& y_pred) {
                   return dense_targets(y_true, y_pred) == y_pred;
                 });
               }},
    MetricKind{"BinaryAccuracy",
               [](const MetricSettings& settings) {
                 return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
                   return binary_matches(y_true, y_pred, settings.threshold);
                 });
               },
               [](Fields& f, MetricSettings& settings) { f("threshold", settings.threshold); }},
    MetricKind{"CategoricalAccuracy",
               [](const MetricSettings&) {
                 return mean_of([](const Tensor& y_true, const Tensor& y_pred) {
                   return label_matches(labels_of(y_true, y_pred), y_pred);
                 });
               }},
    MetricKind{"SparseCategoricalAccuracy",
               [](const MetricSettings&) { return mean_of(label_matches); }},
    MetricKind{"TopKCategoricalAccuracy",
               [](const MetricSettings& settings) {
                 return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
                   return in_top_k(labels_of(y_true, y_pred), y_pred, settings.k);
                 });
               },
               top_k_fields},
    MetricKind{"SparseTopKCategoricalAccuracy",
               [](const MetricSettings& settings) {
                 return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
                   return in_top_k(sparse_labels(y_true, y_pred), y_pred, settings.k);
                 });
               },
               top_k_fields},
    MetricKind{"MeanAbsoluteError", [](const MetricSettings&) { return mean_of_loss("mae"); }},
    MetricKind{"MeanSquaredError", [](const MetricSettings&) { return mean_of_loss("mse"); }},
    MetricKind{"RootMeanSquaredError", root_mean_squared_error},
    MetricKind{"Precision",
               [](const MetricSettings& settings) { return precision_metric(settings.confusion); },
               confusion_fields},
    MetricKind{"Recall",
               [](const MetricSettings& settings) { return recall_metric(settings.confusion); },
               confusion_fields},
    MetricKind{"AUC", [](const MetricSettings& settings) { return auc_metric(settings.auc); },
               auc_fields},
    MetricKind{"TruePositives", confusion_count<true, true>, count_fields},
    MetricKind{"TrueNegatives", confusion_count<true, false>, count_fields},
    MetricKind{"FalsePositives", confusion_count<false, true>, count_fields},
    MetricKind{"FalseNegatives", confusion_count<false, false>, count_fields},
    MetricKind{
        "CosineSimilarity", cosine_similarity_spec,
        [](Fields& f, MetricSettings& settings) { f.unless_default("axis", settings.axis, -1); }},
    MetricKind{"F1Score", f_score_spec, f1_fields},
    MetricKind{"FBetaScore", f_score_spec, f_beta_fields, "fbeta_score"},
    MetricKind{"R2Score", [](const MetricSettings& settings) { return r2_metric(settings.r2); },
               r2_fields},
    MetricKind{"IoU", iou, iou_fields<false, true>},
    MetricKind{"MeanIoU", iou, iou_fields<false, false>},
    MetricKind{"OneHotIoU", iou, iou_fields<true, true>},
    MetricKind{"OneHotMeanIoU", iou, iou_fields<true, false>},
    MetricKind{"BinaryIoU", binary_iou, binary_iou_fields},
};

}  // namespace

const MetricKind& metric_kind_named(std::string_view name) {
  return find_by_name(metric_kinds, "metric", name);
}

Metric make_metric(std::string_view class_name, const MetricSettings& settings) {
  const MetricKind& kind = metric_kind_named(class_name);
  Config config = write_fields(settings, kind.fields);
  MetricSpec spec = in_context(kind.name, [&] { return kind.make(settings); });
  spec.name = !settings.name.empty()         ? settings.name
              : kind.default_name != nullptr ? kind.default_name
                                             : snake_case(kind.name);
  config["name"] = spec.name;
  spec.config = keras_object("keras.metrics", kind.name, config);
  return MetricSpec::wrap(std::move(spec));
}

std::string MetricSpec::class_named(std::string_view name) {
  const auto* found =
      std::ranges::find(metric_kinds, folded_name(name),
                        [](const MetricKind& kind) { return folded_name(kind.name); });
  return found != metric_kinds.end() ? found->name : "";
}

}  // namespace switchyard::detail
