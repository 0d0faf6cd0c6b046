#include "files/training_state.hpp"

#include <iostream>

#include "files/values.hpp"
#include "training/codecs.hpp"
#include "training/loss.hpp"
#include "training/objective.hpp"
#include "training/optimizer.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {
namespace {

std::string optimizer_path(std::size_t position) {
  return fmt::format("optimizer/vars/{}", position);
}

std::vector<Variable> trainable_variables(const std::vector<Place>& places) {
  std::vector<Variable> variables;
  for (const Place& place : places)
    std::ranges::copy_if(place.variables, std::back_inserter(variables), &Variable::trainable);
  return variables;
}

// The optimizer's variables after its step count and its rate, in Keras's order.
std::vector<Array*> slot_arrays(const OptimizerSettings& settings,
                                const std::vector<WeightSlots*>& entries, bool by_kind = false) {
  std::vector<Array*> arrays;
  for (WeightSlots* entry : entries) {
    if (settings.use_ema) arrays.push_back(&entry->average);
  }
  for (WeightSlots* entry : entries) {
    if (settings.gradient_accumulation_steps) arrays.push_back(&entry->accumulated);
  }
  const bool interleaves = settings.rule == UpdateRule::adam && !by_kind;
  for (std::size_t slot = 0; slot < 3; ++slot) {
    if (!settings.used_slots()[slot] || (interleaves && slot == 1)) continue;
    for (WeightSlots* entry : entries) {
      arrays.push_back(&entry->slots[slot]);
      if (interleaves && slot == 0) arrays.push_back(&entry->slots[1]);
    }
  }
  return arrays;
}

void write_optimizer_state(OptimizerState& state, const std::vector<Variable>& variables,
                           Hdf5Writer& file, Config& extra) {
  std::size_t position = 0;
  file.write(optimizer_path(position++), state.calls);
  if (const LearningRate& rate = state.settings.learning_rate; !rate.is_schedule())
    file.write(optimizer_path(position++), static_cast<float>(rate(0)));
  if (state.calls == 0) return;
  // Copies share their arrays. A weight that was never updated gets its first slots here.
  std::deque<WeightSlots> copies;
  std::vector<WeightSlots*> entries;
  Config::List steps, used, accumulated;
  for (const Variable& variable : variables) {
    WeightSlots& copy = copies.emplace_back(state.slots_for(variable));
    steps.emplace_back(copy.steps);
    used.emplace_back(copy.is_allocated);
    accumulated.emplace_back(copy.has_accumulated);
    state.allocate_slots(copy);
    entries.push_back(&copy);
  }
  for (const Array* array : slot_arrays(state.settings, entries))
    file.write(optimizer_path(position++), *array);
  extra["optimizer"] = Config::Dict{{"steps", steps}, {"used", used}, {"accumulated", accumulated}};
}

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
    if (!output_layers.is_dict()) return;
    for (const auto& [key, value] : output_layers.dict()) keys_.push_back(key);
  }

  template <class T>
  ForOutputs<T> read(const Config& given) const {
    constexpr bool takes_several = std::same_as<T, Metric>;
    ForOutputs<T> result;
    const std::function<void(const std::string&, const Config&)> add =
        [&](const std::string& output, const Config& value) {
          if (value.is_list() && (takes_several || value.list().size() == 1)) {
            for (const Config& entry : value.list()) add(output, entry);
          } else if (!value.is_null()) {
            result.entries.emplace_back(output, read_as<T>(value));
          }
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

  bool flat_lists_are_by_output = true;

 private:
  std::string name_for(const std::string& key) const {
    const auto found = std::ranges::find(keys_, key);
    const bool is_key = found != keys_.end() && keys_.size() == names_.size();
    return is_key ? names_[found - keys_.begin()] : key;
  }

  std::vector<std::string> names_, keys_;
};

void read_variables(const Optimizer& optimizer, const std::vector<Variable>& variables,
                    const OptimizerSource& source) {
  OptimizerState& state = OptimizerState::of(optimizer);
  const std::vector<std::string>& paths = source.paths;
  const Config& exact = source.extra.get("optimizer");
  const bool by_kind = source.layout.get("slots_are_by_kind") == true;
  const bool has_rate = source.layout.get("rate_is_a_variable") != false &&
                        !state.settings.learning_rate.is_schedule();
  std::size_t position = has_rate ? 2 : 1;

  std::vector<WeightSlots*> entries;
  for (const Variable& variable : variables) entries.push_back(&state.slots_for(variable));
  const std::vector<Array*> arrays = slot_arrays(state.settings, entries, by_kind);
  if (paths.size() != position + arrays.size()) {
    if (paths.size() <= position && exact.is_null()) return;  // Never trained.
    // The oldest Adam kept a placeholder for each maximum that it did not use.
    require(by_kind && state.settings.rule == UpdateRule::adam &&
                paths.size() == position + 3 * entries.size(),
            "it needs {} variables, but the file has {}", position + arrays.size(), paths.size());
  }

  const auto number_at = [&](const std::string& path) {
    Array number = 0.0;
    source.file.read(path, number);
    return number;
  };
  const auto step_count = [](Index count) {
    require(count >= 0 && count < Index{1} << 53, "a step count cannot be {}", count);
    return count;
  };
  state.calls = step_count(number_at(paths[0]).item<Index>());
  // Our own configuration has the rate to more digits.
  if (has_rate && source.extra.is_null())
    optimizer.set_learning_rate(number_at(paths[1]).item<double>());
  for (WeightSlots* entry : entries) state.allocate_slots(*entry);
  for (Array* array : arrays) source.file.read(paths[position++], *array);
  for (std::size_t i = 0; i < entries.size(); ++i) {
    WeightSlots& entry = *entries[i];
    if (exact.is_null()) {
      entry.steps = state.iterations();
      entry.has_accumulated =
          state.calls % state.settings.gradient_accumulation_steps.value_or(1) != 0;
    } else if (exact.at("used").at(i).flag()) {
      entry.steps = step_count(exact.at("steps").at(i).integer());
      entry.has_accumulated = exact.at("accumulated").at(i).flag();
    } else {
      entry = {entry.variable, entry.weight};
    }
  }
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Config write_training_state(const Model& model, const std::vector<Place>& places, Hdf5Writer& file,
                            Config& extra) {
  ModelImpl& impl = impl_of(model);
  Config config = Config::Dict();
  if (impl.compiled == nullptr) return config;
  const Trainer& trainer = *impl.compiled;
  const std::string refusal =
      write_objective(Objective(trainer.options, impl.graph().output_names), config);
  extra["objective_refusal"] = refusal.empty() ? trainer.objective_refusal : refusal;
  extra["optimizer_refusal"] = trainer.optimizer_refusal;
  config["optimizer"] = written(trainer.options.optimizer);
  write_optimizer_state(OptimizerState::of(trainer.options.optimizer), trainable_variables(places),
                        file, extra);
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
  CompileOptions options;
  const std::string objective_error = error_of([&] {
    OutputKeys keys(names, root.at("config").get("output_layers"));
    keys.flat_lists_are_by_output = !read_as(config.get("metrics_are_for_all"), false);
    const CompileOptions read{
        .loss = keys.read<Loss>(config.get("loss")),
        .loss_weights = keys.read<double>(config.get("loss_weights")),
        .metrics = keys.read<Metric>(config.get("metrics")),
        .weighted_metrics = keys.read<Metric>(config.get("weighted_metrics"))};
    (void)Objective(read, names);
    options = read;
  });
  const std::string optimizer_error =
      error_of([&] { options.optimizer = read_as<Optimizer>(config.at("optimizer")); });
  impl.compiled = std::make_shared<Trainer>(options);
  const auto reason = [&](const char* key, const std::string& error) {
    return error.empty() ? read_as(extra.get(key), std::string()) : error;
  };
  impl.compiled->objective_refusal = reason("objective_refusal", objective_error);
  impl.compiled->optimizer_refusal = reason("optimizer_refusal", optimizer_error);
}

void read_optimizer_state(const Model& model, const std::vector<Place>& places,
                          const OptimizerSource& source) {
  const std::shared_ptr<Trainer>& trainer = impl_of(model).compiled;
  if (trainer == nullptr || !trainer->optimizer_refusal.empty()) return;
  OptimizerState& state = OptimizerState::of(trainer->options.optimizer);
  const OptimizerSettings settings = state.settings;
  const std::string error = error_of(
      [&] { read_variables(trainer->options.optimizer, trainable_variables(places), source); });
  if (error.empty()) return;
  // Keras also saves states that no longer fit, as after a layer is frozen.
  require(source.extra.is_null(), "the optimizer's state does not fit: {}", error);
  state = OptimizerState(settings);
  std::clog << fmt::format("warning: the optimizer of \"{}\" starts afresh ({})\n", model.name(),
                           error);
}

}  // namespace switchyard::detail
