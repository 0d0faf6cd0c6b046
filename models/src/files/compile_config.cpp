#include "files/compile_config.hpp"

#include "files/keras_training.hpp"
#include "files/values.hpp"
#include "scores/codecs.hpp"
#include "scores/loss.hpp"
#include "training/objective.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {
namespace {

Config one_or_all(Config::List list) { return list.size() == 1 ? list[0] : Config(list); }

// Gives the reason if part of it is code.
std::string write_objective(const Objective& objective, Config& config) {
  std::string refusal;
  Config::List losses, weights;
  std::array<Config::List, 2> metrics;  // Plain, then weighted.
  for (const Objective::Head& head : objective.heads) {
    losses.push_back(written(head.loss));
    if (LossSpec::of(head.loss) != nullptr && losses.back().is_null())
      refusal = fmt::format("the loss of output \"{}\" was a C++ function", head.name);
    weights.emplace_back(head.weight);
    for (Config::List& lists : metrics) lists.emplace_back(Config::List());
    for (const auto& [metric, is_weighted] : head.measures) {
      const Config entry = written(metric);
      if (entry.is_null())
        refusal = fmt::format("a metric of output \"{}\" was C++ code", head.name);
      if (!entry.is_null()) metrics[is_weighted ? 1 : 0].back().list().push_back(entry);
    }
  }
  const auto unless_all = [](const Config::List& list, const Config& usual) {
    return std::ranges::count(list, usual) == std::ssize(list) ? Config() : one_or_all(list);
  };
  config["loss"] = unless_all(losses, {});
  config["loss_weights"] = unless_all(weights, 1);
  config["metrics"] = unless_all(metrics[0], Config::List());
  config["weighted_metrics"] = unless_all(metrics[1], Config::List());
  return refusal;
}

// Spreads a setting of `compile` over the outputs.
class OutputKeys {
 public:
  OutputKeys(std::vector<std::string> names, const Config& output_layers)
      : names_(std::move(names)) {
    if (!output_layers.is_dict() || output_layers.dict().size() != names_.size()) return;
    for (const auto& [key, value] : output_layers.dict()) keys_.push_back(key);
  }

  template <class T>
  ForOutputs<T> read(const Config& given, const std::function<T(const Config&)>& read_one) const {
    constexpr bool takes_several = std::same_as<T, Metric>;
    std::vector<typename ForOutputs<T>::Entry> result;
    const auto add = [&](const std::string& output, const Config& given_for_it) {
      std::vector<T> values;
      const std::function<void(const Config&)> collect = [&](const Config& value) {
        if (value.is_list() && (takes_several || value.list().size() == 1)) {
          for (const Config& entry : value.list()) collect(entry);
        } else if (!value.is_null()) {
          values.push_back(read_one(value));
        }
      };
      collect(given_for_it);
      if (!values.empty()) result.emplace_back(output, std::move(values));
    };
    if (given.is_dict() && !given.dict().contains("class_name")) {
      for (const auto& [key, value] : given.dict()) add(name_for(key), value);
    } else if (names_.size() > 1 && given.is_list() && given.list().size() == names_.size() &&
               (!takes_several || flat_lists_are_by_output || given.at(0).is_list())) {
      for (std::size_t i = 0; i < names_.size(); ++i) add(names_[i], given.at(i));
    } else {
      add("", given);
    }
    return result;
  }

  // Empty unless the outputs are a flat dict.
  const std::vector<std::string>& keys() const { return keys_; }

  bool flat_lists_are_by_output = true;

 private:
  std::string name_for(const std::string& key) const {
    const auto found = std::ranges::find(keys_, key);
    return found != keys_.end() ? names_[found - keys_.begin()] : key;
  }

  std::vector<std::string> names_, keys_;
};

Optimizer read_optimizer(const Config& config, const Config& extra) {
  // Keras leaves it out if `compile` was given none, and then takes its default.
  if (!config.dict().contains("optimizer")) return CompileOptions().optimizer;
  if (extra.is_null())
    return keras_optimizer(config.at("optimizer"), config.get("slots_are_by_kind") == true);
  const auto optimizer = read_as<Optimizer>(config.at("optimizer"));
  OptimizerSettings& settings = OptimizerState::of(optimizer).settings;
  settings.waits_for_updates =
      settings.gradient_accumulation_steps && read_as(extra.get("waits_for_updates"), true);
  return optimizer;
}

}  // namespace

Config write_compile_config(const Model& model, Config& extra) {
  ModelImpl& impl = impl_of(model);
  Config config = Config::Dict();
  if (impl.training.trainer == nullptr) return config;
  const Trainer& trainer = *impl.training.trainer;
  const std::string refusal =
      write_objective(Objective(trainer.options, impl.graph().output_names), config);
  extra["objective_refusal"] = refusal.empty() ? trainer.objective_refusal : refusal;
  extra["optimizer_refusal"] = trainer.optimizer_refusal;
  if (!trainer.output_keys.empty()) extra["output_keys"] = written(trainer.output_keys);
  const OptimizerSettings& settings = OptimizerState::of(trainer.options.optimizer).settings;
  if (settings.gradient_accumulation_steps) extra["waits_for_updates"] = settings.waits_for_updates;
  config["optimizer"] = written(trainer.options.optimizer);
  // Keras would train on the parts that remain.
  if (extra["objective_refusal"] != "" || extra["optimizer_refusal"] != "")
    extra["compile_config"] = std::exchange(config, Config::Dict());
  return config;
}

void read_compile_config(const Model& model, const Config& root, const Config& extra) {
  const Config& config =
      (extra.get("compile_config").is_dict() ? extra : root).get("compile_config");
  if (config.is_null() || config == Config::Dict()) return;
  ModelImpl& impl = impl_of(model);
  const std::vector<std::string>& names = impl.graph().output_names;
  const bool is_keras2 = config.get("is_from_keras2") == true;
  OutputKeys keys(names, root.at("config").get("output_layers"));
  keys.flat_lists_are_by_output = !is_keras2;
  const auto loss = [&](const Config& value) {
    return extra.is_null() ? keras_loss(value, is_keras2) : read_as<Loss>(value);
  };
  const auto metric = [&](const Config& value) {
    return extra.is_null() ? keras_metric(value, is_keras2) : read_as<Metric>(value);
  };
  CompileOptions options;
  const std::string objective_error = error_of([&] {
    const CompileOptions read{
        .loss = keys.read<Loss>(config.get("loss"), loss),
        .loss_weights = keys.read<double>(config.get("loss_weights"), Codec<double>::read),
        .metrics = keys.read<Metric>(config.get("metrics"), metric),
        .weighted_metrics = keys.read<Metric>(config.get("weighted_metrics"), metric)};
    (void)Objective(read, names);
    options = read;
  });
  const std::string optimizer_error =
      error_of([&] { options.optimizer = read_optimizer(config, extra); });
  impl.training.trainer = std::make_shared<Trainer>(options);
  // Keras 2 named the figures after the layers, whatever the keys.
  impl.training.trainer->output_keys =
      read_as(extra.get("output_keys"), is_keras2 ? std::vector<std::string>() : keys.keys());
  const auto reason = [&](const char* key, const std::string& error) {
    return error.empty() ? read_as(extra.get(key), std::string()) : error;
  };
  impl.training.trainer->objective_refusal = reason("objective_refusal", objective_error);
  impl.training.trainer->optimizer_refusal = reason("optimizer_refusal", optimizer_error);
}

}  // namespace switchyard::detail
