#include "files/keras_training.hpp"

#include "files/values.hpp"
#include "scores/codecs.hpp"
#include "scores/loss.hpp"
#include "scores/metric.hpp"

namespace switchyard::detail {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

// Keras 2 lacked these, so users often wrote their own.
void refuse_later_names(const std::string& name) {
  if (is_among(folded_name(name), {"dice", "tversky", "ctc"})) fail_custom_function(name);
}

// For a function of Keras 2.
std::string modern_name(const std::string& name) {
  refuse_later_names(name);
  if (name == "kullback_leibler_divergence") return "kl_divergence";
  return name == "logcosh" ? "log_cosh" : name;
}

// Our own names allow any spelling, but in a file that would take a user's function for Keras's.
std::string checked_name(const std::string& given, bool is_metric, bool is_keras2) {
  std::string name = is_keras2 ? modern_name(given) : given;
  if (is_among(name, {"mse", "MSE", "mae", "MAE", "mape", "MAPE", "msle", "MSLE", "kld", "KLD",
                      "bce", "BCE", "LogCoshError", "log_cosh_error"}) ||
      is_among(folded_name(name), {"accuracy", "acc", "crossentropy", "ce"}))
    return name;
  const std::string loss = LossSpec::class_named(name);
  const std::string class_name = loss.empty() && is_metric ? MetricSpec::class_named(name) : loss;
  // Keras 3 also knows each metric's class in snake case.
  const bool has_snake_case = !loss.empty() || name.ends_with("accuracy") || !is_keras2;
  if (name != class_name && (!has_snake_case || name != snake_case(class_name)))
    fail_custom_function(name);
  return name;
}

// A function, or a wrapper around one, by its name in Keras 3.
Config with_modern_function(Config object) {
  if (object.get("class_name").is_text()) refuse_later_names(object.at("class_name").text());
  if (object.get("class_name") == "function") {
    object["config"] = modern_name(object.at("config").text());
  } else if (const Config& function = object.get("config").get("fn"); !function.is_null()) {
    Config modern =
        function.is_text() ? Config(modern_name(function.text())) : with_modern_function(function);
    object["config"]["fn"] = std::move(modern);
  }
  return object;
}

Metric keras2_metric(const Config& config) {
  if (config.is_text()) {
    const std::string name = checked_name(config.text(), true, true);
    if (name == config.text()) return name;
    return read_as<Metric>(keras_object("keras.metrics", "MeanMetricWrapper",
                                        Config::Dict{{"fn", name}, {"name", config}}));
  }
  Config object = with_modern_function(config);
  // Keras 2 looked this up among its metrics, where it is not negated.
  if (object.get("config").get("fn") == "cosine_similarity") {
    object["class_name"] = "CosineSimilarity";
    object["config"].dict().erase("fn");
  }
  return read_as<Metric>(object);
}

// Moves what Keras 3 would refuse, or do otherwise, into a schedule or the rule's legacy settings.
void translate_legacy_optimizer(Config& object) {
  const std::string kind = folded_name(object.at("class_name").text());
  Config& settings = object["config"];
  const auto take = [&](const char* key) {
    const double value = read_as(settings.get(key), 0.0);
    settings.dict().erase(key);
    return value;
  };
  if (kind == "nadam") {
    // One number, which the oldest versions call by the longer name.
    const double pace =
        settings.get("schedule_decay").is_null() ? take("decay") : take("schedule_decay");
    object["legacy_config"]["schedule_decay"] = pace;
    return;
  }
  if (kind == "adagrad" || (kind == "rmsprop" && read_as(settings.get("momentum"), 0.0) == 0))
    object["legacy_config"]["epsilon_after_root"] = true;
  if (kind == "adagrad" && settings.get("initial_accumulator_value").is_null())
    settings["initial_accumulator_value"] = 0;
  if (!settings.get("learning_rate").is_number()) return;
  if (const double decay = take("decay"); decay > 0) {
    settings["learning_rate"] =
        written(schedules::InverseTimeDecay({settings.at("learning_rate").real(), 1, decay}));
  }
}

}  // namespace

Loss keras_loss(const Config& config, bool is_keras2) {
  if (config.is_text()) return checked_name(config.text(), false, is_keras2);
  return read_as<Loss>(is_keras2 ? with_modern_function(config) : config);
}

Metric keras_metric(const Config& config, bool is_keras2) {
  if (is_keras2) return keras2_metric(config);
  const Metric metric =
      config.is_text() ? Metric(checked_name(config.text(), true, false)) : read_as<Metric>(config);
  const MetricSpec& spec = MetricSpec::of(metric);
  if (spec.is_mean) return metric;
  Config object = spec.config;
  if (object.is_text()) {
    object = keras_object("keras.metrics", MetricSpec::class_named(spec.name),
                          Config::Dict{{"name", spec.name}});
  }
  object["ignores_mask"] = true;
  return read_as<Metric>(object);
}

Optimizer keras_optimizer(Config config, bool is_legacy) {
  if (is_legacy && config.get("config").is_dict()) translate_legacy_optimizer(config);
  return read_as<Optimizer>(config);
}

}  // namespace switchyard::detail
