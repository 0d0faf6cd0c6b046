#include "files/optimizer_state.hpp"

#include <deque>

#include "files/values.hpp"
#include "files/weights.hpp"
#include "io/terminal.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {
namespace {

std::string optimizer_path(std::size_t position) {
  return fmt::format("optimizer/vars/{}", position);
}

std::vector<Variable> trainable_variables(const std::vector<Place>& places) {
  std::vector<Variable> variables = variables_in(places);
  std::erase_if(variables, std::not_fn(&Variable::trainable));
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
  const Slots slots = settings.rule->slots();
  const int interleaved = by_kind ? slots.legacy_interleaved : slots.interleaved;
  for (WeightSlots* entry : entries) {
    for (int slot = 0; slot < interleaved; ++slot) arrays.push_back(&entry->slots[slot]);
  }
  for (int slot = interleaved; slot < slots.count; ++slot) {
    for (WeightSlots* entry : entries) arrays.push_back(&entry->slots[slot]);
  }
  return arrays;
}

// What the entry at `position` keeps for each row of a sparse table, by its path. Keras would not
// take these among the optimizer's variables.
std::vector<std::pair<std::string, Array*>> row_arrays(WeightSlots& entry, std::size_t position) {
  std::vector<std::pair<std::string, Array*>> arrays;
  if (!entry.rows) return arrays;
  const auto add = [&](const char* name, Array& array) {
    if (array.size() > 0)
      arrays.emplace_back(fmt::format("switchyard/{}/{}", name, position), &array);
  };
  add("row_steps", entry.rows->steps);
  add("row_accumulated", entry.rows->has_accumulated);
  return arrays;
}

Index step_count(Index count) {
  require(count >= 0 && count < Index{1} << 53, "a step count cannot be {}", count);
  return count;
}

void read_rows(WeightSlots& entry, std::size_t position, const Hdf5Reader& file) {
  for (const auto& [path, array] : row_arrays(entry, position)) file.read(path, *array);
  if (entry.rows) std::ranges::for_each(entry.rows->steps.values<Index>(), step_count);
}

void read_variables(const Optimizer& optimizer, const std::vector<Variable>& variables,
                    const OptimizerSource& source) {
  OptimizerState& state = OptimizerState::of(optimizer);
  std::vector<std::string> paths = source.paths;
  const Config& exact = source.extra.get("optimizer");
  const bool by_kind = source.layout.get("slots_are_by_kind") == true;
  const bool has_rate = source.layout.get("rate_is_a_variable") != false &&
                        !state.settings.learning_rate.is_schedule();
  std::size_t position = has_rate ? 2 : 1;

  std::vector<WeightSlots*> entries;
  for (const Variable& variable : variables) entries.push_back(&state.slots_for(variable));
  const std::vector<Array*> arrays = slot_arrays(state.settings, entries, by_kind);
  // The older optimizers have it before the slots, and some versions of Keras leave it out.
  if (state.settings.rule->saved_number(0) && paths.size() == position + arrays.size() + 1)
    paths.erase(by_kind ? paths.begin() + static_cast<Index>(position) : paths.end() - 1);
  if (paths.size() != position + arrays.size()) {
    if (paths.size() <= position && exact.is_null()) return;  // Never trained.
    const std::size_t placeholders =
        entries.size() * state.settings.rule->slots().legacy_placeholders;
    require(by_kind && paths.size() == position + arrays.size() + placeholders,
            "it needs {} variables, but the file has {}", position + arrays.size(), paths.size());
  }

  const auto number_at = [&](const std::string& path) {
    Array number = 0.0;
    source.file.read(path, number);
    return number;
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
      read_rows(entry, i, source.file);
    } else {
      entry.reset();
    }
    state.note_restored(entry);
  }
}

}  // namespace

void write_optimizer_state(const Model& model, const std::vector<Place>& places, Hdf5Writer& file,
                           Config& extra) {
  const std::shared_ptr<Trainer>& trainer = impl_of(model).training.trainer;
  if (trainer == nullptr) return;
  OptimizerState& state = OptimizerState::of(trainer->options.optimizer);
  std::size_t position = 0;
  file.write(optimizer_path(position++), state.calls);
  if (const LearningRate& rate = state.settings.learning_rate; !rate.is_schedule())
    file.write(optimizer_path(position++), static_cast<float>(rate(0)));
  if (state.calls == 0) return;
  // Copies share their arrays. A weight that was never updated gets its first slots here.
  std::deque<WeightSlots> copies;
  std::vector<WeightSlots*> entries;
  Config::List steps, used, accumulated;
  for (const Variable& variable : trainable_variables(places)) {
    WeightSlots& copy = copies.emplace_back(state.slots_for(variable));
    steps.emplace_back(copy.steps);
    used.emplace_back(copy.is_allocated);
    accumulated.emplace_back(copy.has_accumulated);
    for (const auto& [path, array] : row_arrays(copy, entries.size())) file.write(path, *array);
    state.allocate_slots(copy);
    entries.push_back(&copy);
  }
  for (const Array* array : slot_arrays(state.settings, entries))
    file.write(optimizer_path(position++), *array);
  if (const std::optional<double> number = state.settings.rule->saved_number(state.iterations()))
    file.write(optimizer_path(position), static_cast<float>(*number));
  extra["optimizer"] = Config::Dict{{"steps", steps}, {"used", used}, {"accumulated", accumulated}};
}

std::vector<std::string> optimizer_paths(const Hdf5Reader& file) {
  std::vector<std::string> paths;
  for (const std::string& name : name_list(file, "optimizer_weights", "weight_names"))
    paths.push_back("optimizer_weights/" + name);
  const std::size_t count = file.list("optimizer/vars").size();
  for (std::size_t i = 0; i < count; ++i) paths.push_back(optimizer_path(i));
  return paths;
}

void read_optimizer_state(const Model& model, const std::vector<Place>& places,
                          const OptimizerSource& source) {
  const std::shared_ptr<Trainer>& trainer = impl_of(model).training.trainer;
  if (trainer == nullptr || !trainer->optimizer_refusal.empty()) return;
  OptimizerState& state = OptimizerState::of(trainer->options.optimizer);
  const OptimizerSettings settings = state.settings;
  const std::string error = error_of(
      [&] { read_variables(trainer->options.optimizer, trainable_variables(places), source); });
  if (error.empty()) return;
  // Keras also saves states that no longer fit, as after a layer is frozen.
  require(source.extra.is_null(), "the optimizer's state does not fit: {}", error);
  state = OptimizerState(settings);
  log_warning(fmt::format("the optimizer of \"{}\" starts afresh ({})", model.name(), error));
}

}  // namespace switchyard::detail
