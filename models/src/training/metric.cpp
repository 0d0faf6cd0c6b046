#include "training/metric.hpp"

#include <cmath>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"
#include "training/class_scores.hpp"
#include "training/codecs.hpp"
#include "training/confusion.hpp"
#include "training/loss.hpp"
#include "training/targets.hpp"

namespace switchyard {
namespace detail {
namespace {

using namespace ops;
using PairFunction = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;

MetricSpec mean_of_terms(std::function<Terms(const Tensor&, const Tensor&)> terms) {
  const auto sums = [own = std::move(terms)](const Tensor& y_true, const Tensor& y_pred,
                                             const Tensor& mask, const Tensor& weights) -> Tensors {
    const Terms found = own(y_true, y_pred);
    const Tensor values = as_real(found.values);
    const Tensor valid = spread_over(found.valid, values);
    const Tensor given = combined(spread_over(mask, values), spread_over(weights, values));
    const Tensor factors = combined(given, valid);
    // As in Keras, an ignored class counts as a zero unless there are weights or a mask.
    return {sum(combined(values, factors)), given.defined() ? sum(factors) : size(values)};
  };
  return {
      .name = {},
      .sums = sums,
      .result = [](std::span<const double> totals) { return ratio_or_zero(totals[0], totals[1]); },
      .is_mean = true};
}

MetricSpec mean_of(PairFunction function) {
  return mean_of_terms([own = std::move(function)](const Tensor& y_true, const Tensor& y_pred) {
    return Terms{own(y_true, y_pred)};
  });
}

MetricSpec mean_of_loss(const Loss& loss) { return mean_of_terms(LossSpec::of(loss)->terms); }

// Keras reduces a loss object over each batch, and lets every batch count the same.
MetricSpec mean_of_batch_losses(const Loss& loss) {
  MetricSpec spec = mean_of_loss(loss);
  if (LossSpec::of(loss)->reduction == LossSpec::Reduction::none) return spec;
  spec.sums = [loss](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                     const Tensor& weights) -> Tensors {
    return {LossSpec::of(loss)->reduce(y_true, y_pred, mask, weights, nullptr), constant(1.0)};
  };
  return spec;
}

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

// Which of binary, sparse and categorical a short name stands for. Branches of different widths
// leave that to each run.
MetricSpec by_shapes(const std::string& suffix) {
  MetricSpec spec = mean_of({});
  spec.sums = [suffix](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                       const Tensor& weights) {
    const auto family = [&](const char* name) {
      return [&, name] {
        return MetricSpec::of(Metric(name + suffix)).sums(y_true, y_pred, mask, weights);
      };
    };
    const auto by_last_size = [](const Tensor& x, const Callable& if_one,
                                 const Callable& otherwise) {
      return multi::cond(dim(x, -1) == 1, if_one, otherwise, {std::string(hidden_switch)});
    };
    if (y_pred.rank() < 2) return family("binary")();
    return by_last_size(y_pred, family("binary"), [&] {
      if (y_true.rank() < y_pred.rank()) return family("sparse_categorical")();
      return by_last_size(y_true, family("sparse_categorical"), family("categorical"));
    });
  };
  return spec;
}

// Every option that a metric may have. Each class lists those that it does.
struct MetricSettings {
  std::string name{};
  double threshold = 0.5;
  int k = 5;
  metrics::ConfusionOptions confusion{};
  metrics::AUCOptions auc{};
  int axis = -1;
  metrics::FBetaScoreOptions f_score{};
  metrics::R2ScoreOptions r2{};
  IoUSettings iou{};
};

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

struct MetricKind {
  const char* name;
  MetricSpec (*make)(const MetricSettings&);
  void (*fields)(Fields&, MetricSettings&) = [](Fields&, MetricSettings&) {};
  const char* default_name = nullptr;  // If it is not the class's in snake case.
};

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

Metric make_metric(std::string_view class_name, const MetricSettings& settings) {
  const MetricKind& kind = find_by_name(metric_kinds, "metric", class_name);
  Config config = write_fields(settings, kind.fields);
  MetricSpec spec = in_context(kind.name, [&] { return kind.make(settings); });
  spec.name = !settings.name.empty()         ? settings.name
              : kind.default_name != nullptr ? kind.default_name
                                             : snake_case(kind.name);
  config["name"] = spec.name;
  spec.config = keras_object("keras.metrics", kind.name, config);
  return MetricSpec::wrap(std::move(spec));
}

MetricSpec spec_named(const std::string& name) {
  const std::string folded = folded_name(name);
  if (folded == "accuracy" || folded == "acc") return by_shapes("_accuracy");
  if (folded == "crossentropy" || folded == "ce") return by_shapes("_crossentropy");
  if (MetricSpec::class_named(name).empty() && !LossSpec::class_named(name).empty())
    return mean_of_loss(name);
  const MetricKind& kind =
      find_by_name(metric_kinds, "metric", folded == "rmse" ? "RootMeanSquaredError" : name);
  return in_context(kind.name, [&] { return kind.make({}); });
}

// The name itself, unless Keras's metrics lack it.
Config config_for(const std::string& name) {
  if (folded_name(name) == "rmse")
    return Codec<Metric>::write(metrics::RootMeanSquaredError({name}));
  const std::string loss = LossSpec::class_named(name);
  const auto only_losses = {
      "Huber",   "LogCosh", "BinaryFocalCrossentropy", "CategoricalFocalCrossentropy", "Dice",
      "Tversky", "CTC"};
  if (name != "kld" && std::ranges::count(only_losses, loss) == 0) return name;
  return keras_object(
      "keras.metrics", "MeanMetricWrapper",
      Config::Dict{{"name", name}, {"fn", keras_object("builtins", "function", snake_case(loss))}});
}

Metric named(MetricSpec spec, const Config& name, const std::string& otherwise, Config config) {
  spec.name = name.is_text() ? name.text() : otherwise;
  spec.config = std::move(config);
  return MetricSpec::wrap(std::move(spec));
}

Metric read_class(std::string_view class_name, const Config& options) {
  const MetricKind& kind = find_by_name(metric_kinds, "metric", class_name);
  return make_metric(kind.name,
                     read_fields<MetricSettings>(options, [&](Fields& f, MetricSettings& settings) {
                       kind.fields(f, settings);
                       f("name", settings.name);
                       f.ignored("dtype");
                     }));
}

// `options` has the wrapper's name, its function or loss object, and the function's own options.
Metric read_wrapper(Config options) {
  const Config function = options.at("fn");
  Config object = keras_object("keras.metrics", "MeanMetricWrapper", options);
  if (function.is_dict() && function.get("class_name") != "function") {
    const Loss loss = Codec<Loss>::read(function);
    object["config"]["fn"] = Codec<Loss>::write(loss);
    return named(mean_of_batch_losses(loss), options.get("name"), "mean_metric_wrapper", object);
  }
  const std::string& name = function_name(function);
  if (name.ends_with("accuracy") && name == snake_case(MetricSpec::class_named(name))) {
    options.dict().erase("fn");
    return read_class(name, options);
  }
  const Loss loss = Codec<Loss>::read(keras_object("keras.losses", "LossFunctionWrapper", options));
  object["config"]["fn"] = keras_object("builtins", "function", name);
  return named(mean_of_loss(loss), options.get("name"), name, object);
}

Metric read_object(const Config& object) {
  if (object.get("class_name") == "function")
    return read_wrapper(Config::Dict{{"fn", object}, {"name", function_name(object)}});
  const std::string& class_name = keras_class_name(object);
  const Config& options = object.get("config");
  if (class_name == "MeanMetricWrapper") return read_wrapper(options);
  if (options.is_dict() && options.dict().contains("reduction"))
    return read_wrapper(Config::Dict{{"fn", object}, {"name", options.get("name")}});
  if (!MetricSpec::class_named(class_name).empty() || LossSpec::class_named(class_name).empty())
    return read_class(class_name, options);
  return named(mean_of_loss(Codec<Loss>::read(object)), options.get("name"), snake_case(class_name),
               keras_object("keras.metrics", class_name, options));
}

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

Metric MetricSpec::wrap(MetricSpec spec) {
  Metric metric;
  metric.spec_ = std::make_shared<MetricSpec>(std::move(spec));
  return metric;
}

std::string MetricSpec::class_named(std::string_view name) {
  const auto* found =
      std::ranges::find(metric_kinds, folded_name(name),
                        [](const MetricKind& kind) { return folded_name(kind.name); });
  return found != metric_kinds.end() ? found->name : "";
}

Config Codec<Metric>::write(const Metric& value) { return MetricSpec::of(value).config; }

Metric Codec<Metric>::read(const Config& config) {
  if (config.is_text()) return config.text();
  MetricSpec spec = MetricSpec::of(read_object(config));
  // Keras passes over keys beside the class's name.
  if (config.get("ignores_mask") == true) {
    spec.config["ignores_mask"] = true;
    spec.sums = [sums = spec.sums](const Tensor& y_true, const Tensor& y_pred,
                                   const Tensor& /*mask*/, const Tensor& weights) {
      return sums(y_true, y_pred, {}, weights);
    };
  }
  return MetricSpec::wrap(std::move(spec));
}

}  // namespace detail

using namespace detail;

Metric::Metric(const std::string& name) {
  MetricSpec spec = spec_named(name);
  spec.name = name;
  spec.config = config_for(name);
  *this = MetricSpec::wrap(std::move(spec));
}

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
