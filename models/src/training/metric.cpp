#include "training/metric.hpp"

#include <cmath>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"
#include "training/codecs.hpp"
#include "training/confusion.hpp"
#include "training/loss.hpp"
#include "training/targets.hpp"

namespace switchyard {
namespace detail {
namespace {

using namespace ops;
using PairFunction = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;

MetricSpec mean_of(PairFunction function) {
  const auto sums = [own = std::move(function)](const Tensor& y_true, const Tensor& y_pred,
                                                const Tensor& mask,
                                                const Tensor& weights) -> Tensors {
    const Tensor values = as_real(own(y_true, y_pred));
    const Tensor factors = combined(spread_over(mask, values), spread_over(weights, values));
    return {sum(combined(values, factors)), factors.defined() ? sum(factors) : size(values)};
  };
  return {{}, sums, [](std::span<const double> totals) {
            return totals[1] == 0 ? 0 : totals[0] / totals[1];
          }};
}

MetricSpec mean_of_loss(const Loss& loss) {
  return mean_of([loss](const Tensor& y_true, const Tensor& y_pred) {
    return LossSpec::of(loss)->terms(y_true, y_pred).values;
  });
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
struct Settings {
  std::string name{};
  double threshold = 0.5;
  int k = 5;
  metrics::ConfusionOptions confusion{};
  metrics::AUCOptions auc{};
};

void top_k_fields(Fields& f, Settings& settings) {
  f("k", settings.k);
  f.fixed("from_sorted_ids", false);
  require(settings.k >= 1, "k must be at least 1, got {}", settings.k);
}

void confusion_fields(Fields& f, Settings& settings) {
  f("thresholds", settings.confusion.thresholds);
  f("top_k", settings.confusion.top_k);
  f("class_id", settings.confusion.class_id);
}

void auc_fields(Fields& f, Settings& settings) {
  f("num_thresholds", settings.auc.num_thresholds);
  f("curve", settings.auc.curve);
  f("summation_method", settings.auc.summation_method);
  f("from_logits", settings.auc.from_logits);
  f.fixed("multi_label", false);
  for (const char* key : {"thresholds", "label_weights"}) f.fixed(key, {});
  f.ignored("num_labels");
}

MetricSpec root_mean_squared_error(const Settings& /*settings*/) {
  MetricSpec spec = mean_of_loss("mse");
  spec.result = [mean = spec.result](std::span<const double> totals) {
    return std::sqrt(mean(totals));
  };
  return spec;
}

struct Kind {
  const char* name;
  MetricSpec (*make)(const Settings&);
  void (*fields)(Fields&, Settings&) = [](Fields&, Settings&) {};
};

constexpr std::array kinds{
    Kind{"Accuracy",
         [](const Settings&) {
           return mean_of([](const Tensor& y_true, const Tensor& y_pred) {
             return dense_targets(y_true, y_pred) == y_pred;
           });
         }},
    Kind{"BinaryAccuracy",
         [](const Settings& settings) {
           return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
             return binary_matches(y_true, y_pred, settings.threshold);
           });
         },
         [](Fields& f, Settings& settings) { f("threshold", settings.threshold); }},
    Kind{"CategoricalAccuracy",
         [](const Settings&) {
           return mean_of([](const Tensor& y_true, const Tensor& y_pred) {
             return label_matches(labels_of(y_true, y_pred), y_pred);
           });
         }},
    Kind{"SparseCategoricalAccuracy", [](const Settings&) { return mean_of(label_matches); }},
    Kind{"TopKCategoricalAccuracy",
         [](const Settings& settings) {
           return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
             return in_top_k(labels_of(y_true, y_pred), y_pred, settings.k);
           });
         },
         top_k_fields},
    Kind{"SparseTopKCategoricalAccuracy",
         [](const Settings& settings) {
           return mean_of([settings](const Tensor& y_true, const Tensor& y_pred) {
             return in_top_k(sparse_labels(y_true, y_pred), y_pred, settings.k);
           });
         },
         top_k_fields},
    Kind{"MeanAbsoluteError", [](const Settings&) { return mean_of_loss("mae"); }},
    Kind{"MeanSquaredError", [](const Settings&) { return mean_of_loss("mse"); }},
    Kind{"RootMeanSquaredError", root_mean_squared_error},
    Kind{"Precision", [](const Settings& settings) { return precision_metric(settings.confusion); },
         confusion_fields},
    Kind{"Recall", [](const Settings& settings) { return recall_metric(settings.confusion); },
         confusion_fields},
    Kind{"AUC", [](const Settings& settings) { return auc_metric(settings.auc); }, auc_fields},
};

Metric make(std::string_view class_name, const Settings& settings) {
  const Kind& kind = find_by_name(kinds, "metric", class_name);
  Config config = write_fields(settings, kind.fields);
  MetricSpec spec = in_context(kind.name, [&] { return kind.make(settings); });
  spec.name = settings.name.empty() ? snake_case(kind.name) : settings.name;
  config["name"] = spec.name;
  spec.config = keras_object("keras.metrics", kind.name, config);
  return MetricSpec::wrap(std::move(spec));
}

MetricSpec spec_named(const std::string& name) {
  const std::string folded = folded_name(name);
  if (folded == "accuracy" || folded == "acc") return by_shapes("_accuracy");
  if (folded == "crossentropy" || folded == "ce") return by_shapes("_crossentropy");
  // As a metric, Keras does not negate the cosine.
  if (folded == "cosinesimilarity")
    return mean_of([](const Tensor& y_true, const Tensor& y_pred) {
      return -LossSpec::of(losses::CosineSimilarity())->terms(y_true, y_pred).values;
    });
  if (LossSpec::exists(name)) return mean_of_loss(name);
  return find_by_name(kinds, "metric", folded == "rmse" ? "RootMeanSquaredError" : name).make({});
}

}  // namespace

Metric MetricSpec::wrap(MetricSpec spec) {
  Metric metric;
  metric.spec_ = std::make_shared<MetricSpec>(std::move(spec));
  return metric;
}

Config Codec<Metric>::write(const Metric& value) { return MetricSpec::of(value).config; }

Metric Codec<Metric>::read(const Config& config) {
  if (config.is_text()) return config.text();
  if (config.get("class_name") == "function") return config.at("config").text();
  const std::string& class_name = keras_class_name(config);
  if (LossSpec::exists(class_name) && folded_name(class_name) != "cosinesimilarity") {
    MetricSpec spec = mean_of_loss(Codec<Loss>::read(config));
    const Config& name = config.get("config").get("name");
    spec.name = name.is_text() ? name.text() : snake_case(class_name);
    spec.config = config;
    return MetricSpec::wrap(std::move(spec));
  }
  const Kind& kind = find_by_name(kinds, "metric", class_name);
  return make(kind.name,
              read_fields<Settings>(config.get("config"), [&](Fields& f, Settings& settings) {
                kind.fields(f, settings);
                f("name", settings.name);
                f.ignored("dtype");
              }));
}

}  // namespace detail

using namespace detail;

Metric::Metric(const std::string& name) {
  MetricSpec spec = spec_named(name);
  spec.name = name;
  spec.config = folded_name(name) == "rmse"
                    ? Codec<Metric>::write(metrics::RootMeanSquaredError({name}))
                    : Config(name);
  *this = MetricSpec::wrap(std::move(spec));
}

namespace metrics {

Metric Accuracy(const MetricOptions& options) { return make("Accuracy", {options.name}); }
Metric CategoricalAccuracy(const MetricOptions& options) {
  return make("CategoricalAccuracy", {options.name});
}
Metric SparseCategoricalAccuracy(const MetricOptions& options) {
  return make("SparseCategoricalAccuracy", {options.name});
}
Metric MeanAbsoluteError(const MetricOptions& options) {
  return make("MeanAbsoluteError", {options.name});
}
Metric MeanSquaredError(const MetricOptions& options) {
  return make("MeanSquaredError", {options.name});
}
Metric RootMeanSquaredError(const MetricOptions& options) {
  return make("RootMeanSquaredError", {options.name});
}
Metric BinaryAccuracy(const BinaryAccuracyOptions& options) {
  return make("BinaryAccuracy", {.name = options.name, .threshold = options.threshold});
}
Metric TopKCategoricalAccuracy(const TopKOptions& options) {
  return make("TopKCategoricalAccuracy", {.name = options.name, .k = options.k});
}
Metric SparseTopKCategoricalAccuracy(const TopKOptions& options) {
  return make("SparseTopKCategoricalAccuracy", {.name = options.name, .k = options.k});
}
Metric Precision(const ConfusionOptions& options) {
  return make("Precision", {.name = options.name, .confusion = options});
}
Metric Recall(const ConfusionOptions& options) {
  return make("Recall", {.name = options.name, .confusion = options});
}
Metric AUC(const AUCOptions& options) {
  return make("AUC", {.name = options.name, .auc = options});
}

Metric MeanMetricWrapper(std::function<Tensor(const Tensor&, const Tensor&)> function,
                         const std::string& name) {
  MetricSpec spec = mean_of_loss(std::move(function));
  spec.name = name;
  return MetricSpec::wrap(std::move(spec));
}

}  // namespace metrics
}  // namespace switchyard
