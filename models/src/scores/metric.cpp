// Makes a metric from its name or its saved form.
#include "scores/metric.hpp"

#include "scores/codecs.hpp"
#include "scores/means.hpp"
#include "scores/metric_kinds.hpp"

namespace switchyard {
namespace detail {
namespace {

MetricSpec spec_named(const std::string& name) {
  const std::string folded = folded_name(name);
  if (folded == "accuracy" || folded == "acc") return mean_by_shapes("_accuracy");
  if (folded == "crossentropy" || folded == "ce") return mean_by_shapes("_crossentropy");
  if (MetricSpec::class_named(name).empty() && !LossSpec::class_named(name).empty())
    return mean_of_loss(name);
  const MetricKind& kind = metric_kind_named(folded == "rmse" ? "RootMeanSquaredError" : name);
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
  const MetricKind& kind = metric_kind_named(class_name);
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

}  // namespace

Metric MetricSpec::wrap(MetricSpec spec) {
  Metric metric;
  metric.spec_ = std::make_shared<MetricSpec>(std::move(spec));
  return metric;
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

}  // namespace switchyard
