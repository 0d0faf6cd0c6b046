#include "files/quirks.hpp"

#include "catalog/catalog.hpp"
#include "files/adapters.hpp"
#include "files/values.hpp"
#include "io/terminal.hpp"

namespace switchyard::detail {
namespace {

bool is_given_mask(const LayerCall& call) {
  return flat_count(call.inputs) > call.inputs.values() || !call.keywords.empty();
}

bool meets_mask(const Node& node) { return is_given_mask(*layer_call(node)); }

// Keras 3 hands the mask on as it is, and gives the layer each step apart.
bool differs_in_time(const Node& node) {
  const LayerCall& call = *layer_call(node);
  const Function& body = node.bodies[0];
  const Tensor given = mask_of(call.inputs.restore(body.parameters)[0]);
  const Tensor made = mask_of(call.outputs.restore(body.results)[0]);
  bool counts_rows = false;
  visit_layers(state_of(call.layer).children.at(0).layer, [&](const Layer& part) {
    counts_rows = counts_rows || state_of(part).class_name == "BatchNormalization" ||
                  state_of(part).penalizes_activity();
  });
  return counts_rows || !given.is(made) || (given.defined() && given.rank() > 2);
}

// What Keras 3 cannot say.
struct Quirk {
  const char* name;  // In files.
  CallAdapter adapter;
  std::string_view classes;  // Each between spaces.
  KerasVersion until;        // It holds for the files of earlier versions.
  bool (*changes)(const Node& call);

  bool suits(const std::string& class_name) const {
    return classes.find(" " + class_name + " ") != std::string_view::npos;
  }
};

constexpr KerasVersion keras3{3, 0};
constexpr std::array quirks{
    Quirk{"causal_padding",
          adapters::pad_causally,
          " SeparableConv1D ",
          {},
          [](const Node&) { return true; }},
    Quirk{"intersects_masks", adapters::intersect_masks,
          " Add Subtract Multiply Average Maximum Minimum ", keras3, meets_mask},
    Quirk{"concatenates_masks", adapters::concatenate_masks, " Concatenate ", keras3, meets_mask},
    Quirk{"drops_masks", adapters::ignore_masks, " Identity Normalization Rescaling ", keras3,
          meets_mask},
    Quirk{"attends_without_masks",
          adapters::ignore_masks,
          " MultiHeadAttention ",
          {2, 10},
          [](const Node& node) {
            return flat_count(layer_call(node)->inputs) > layer_call(node)->inputs.values();
          }},
    Quirk{"adds_mask_to_logits", adapters::add_mask_to_logits, " Softmax ", keras3, meets_mask},
    Quirk{"refuses_feature_mask", adapters::refuse_feature_mask, " GroupNormalization ", keras3,
          [](const Node&) { return false; }},
    Quirk{"takes_steps_as_rows", adapters::take_steps_as_rows, " TimeDistributed ", keras3,
          differs_in_time}};

// These quirks lie in the middle of their layers' work, so they are settings and not adapters.
constexpr const char* blind_queries = "blind_queries_average";
constexpr const char* resizing_crop = "resizes_in_prediction";

bool has_blind_queries(const Config& settings, const Nodes& calls) {
  return std::ranges::any_of(calls, [&](const Node* node) {
    const LayerCall& call = *layer_call(*node);
    return is_given_mask(call) &&
           (settings.at("dropout") != 0 || call.flags.return_attention_scores);
  });
}

bool is_cell_layer(const std::string& class_name) {
  return std::ranges::any_of(std::array{"RNN", "LSTM", "GRU"}, [&](const char* word) {
    return class_name.find(word) != std::string::npos;
  });
}

bool works_along_last_axis(const Config& activation) {
  return activation == "softmax" || activation == "log_softmax" || activation == "sparsemax" ||
         activation == "glu";
}

// Takes out the initializers, penalties and constraints that we lack, and gives the last two.
Config take_lacking_settings(Config& settings) {
  Config lacking;
  std::erase_if(settings.dict(), [&](const auto& entry) {
    const std::string& key = entry.first;
    const Config& value = entry.second;
    const bool is_initializer = key.ends_with("_initializer");
    const std::string error = error_of([&] {
      if (is_initializer) (void)read_as<Initializer>(value);
      if (key.ends_with("_regularizer")) (void)read_as<Regularizer>(value);
      if (key.ends_with("_constraint")) (void)read_as<Constraint>(value);
    });
    if (!error.empty() && !is_initializer) lacking[key] = value;
    return !error.empty();
  });
  return lacking;
}

// Takes out what Keras 3 has too. Gives the activation, if that is a layer.
Config take_common_quirks(const std::string& class_name, Config& settings,
                          std::vector<CallAdapter>& chain) {
  if (is_cell_layer(class_name)) return {};
  const bool is_channels_first = settings.get("data_format") == "channels_first";
  Config activation = settings.get("activation");
  if (is_channels_first && works_along_last_axis(activation))
    activation =
        keras_object("keras.layers", "Activation", Config::Dict{{"activation", activation}});
  if (activation.get("config").is_dict()) {
    settings["activation"] = "linear";
    chain.push_back(adapters::activate_by_layer);
  } else {
    activation = {};
  }
  if (is_channels_first) {
    settings["data_format"] = "channels_last";
    chain.push_back(adapters::put_channels_first);
  }
  return activation;
}

void take_other_quirks(const Config& object, KerasVersion version, Config& settings,
                       std::vector<CallAdapter>& chain) {
  const std::string& class_name = object.at("class_name").text();
  auto named = read_as<std::vector<std::string>>(object.get("quirks"));
  if (quirks[0].suits(class_name) && settings.get("padding") == "causal") {
    settings["padding"] = "valid";
    named.emplace_back(quirks[0].name);
  }
  for (const Quirk& quirk : quirks) {
    if (!quirk.suits(class_name)) continue;
    if (std::erase(named, quirk.name) > 0 || (version.is_keras() && version < quirk.until))
      chain.push_back(quirk.adapter);
  }
  require(named.empty(), "{}: the quirk {} is not supported", class_name, join(named));
  if (class_name == "MultiHeadAttention" && version.is_keras() && version < keras3)
    settings[blind_queries] = true;
  if (class_name == "RandomCrop" && version.is_keras() && version < KerasVersion{3, 6})
    settings[resizing_crop] = true;
}

}  // namespace

Layer read_with_quirks(const Config& object, const QuirkOptions& options,
                       const ReadLayer& read_inner) {
  const std::string& class_name = object.at("class_name").text();
  Config plain = Config::Dict{{"class_name", class_name}, {"config", object.at("config")}};
  if (object.dict().contains("module") && object.at("module") != quirks_module)
    plain["module"] = object.at("module");
  Config& settings = plain["config"];
  std::vector<CallAdapter> chain;
  const Config activation = take_common_quirks(class_name, settings, chain);
  take_other_quirks(object, options.written_by, settings, chain);
  const Config lacking = take_lacking_settings(settings);

  std::vector<Layer> inner;
  Layer layer =
      read_builtin(plain, [&](const Config& part) { return inner.emplace_back(read_inner(part)); });
  LayerState& state = state_of(layer);
  // It works on copies of the layers that it was given.
  for (std::size_t i = 0; class_name == "Bidirectional" && i < state.children.size(); ++i) {
    state_of(state.children[i].layer).lacking_settings =
        state_of(i == 0 ? inner.front() : inner.back()).lacking_settings;
  }
  state.adapters = std::move(chain);
  if (!activation.is_null()) {
    in_context(describe(layer) + ": activation",
               [&] { state.add_child(read_inner(activation), adapters::activation_slot); });
  }
  if (lacking.is_null()) return layer;
  if (options.keeps_training_settings) {
    state.lacking_settings = std::make_shared<const Config>(lacking);
    return layer;
  }
  for (const auto& [key, value] : lacking.dict())
    log_warning(fmt::format("{} is loaded without its {} {}", describe(layer), key, value));
  return layer;
}

Config write_with_quirks(const Layer& layer, const Nodes& calls, const WriteLayer& write_inner) {
  const LayerState& state = state_of(layer);
  Config object = write_builtin(layer, write_inner);
  Config& settings = object["config"];
  const auto has = [&](CallAdapter adapter) {
    return std::ranges::count(state.adapters, adapter) > 0;
  };
  if (has(adapters::activate_by_layer)) {
    Config& activation = settings["activation"] = write_inner(adapters::activation_of(layer));
    // Keras does not build it with its layer.
    if (!calls.empty())
      activation["build_config"]["input_shape"] = written(calls[0]->types[0].shape.to_shape());
  }
  if (has(adapters::put_channels_first)) settings["data_format"] = "channels_first";
  if (state.lacking_settings != nullptr) {
    for (const auto& [key, value] : state.lacking_settings->dict()) settings[key] = value;
  }
  if (!settings.get(blind_queries).is_null() && !has_blind_queries(settings, calls))
    settings.dict().erase(blind_queries);

  Config::List names;
  for (const Quirk& quirk : quirks) {
    if (has(quirk.adapter) && quirk.suits(state.class_name) &&
        std::ranges::any_of(calls, [&](const Node* call) { return quirk.changes(*call); }))
      names.emplace_back(quirk.name);
  }
  if (names.empty() && settings.get(blind_queries).is_null() &&
      settings.get(resizing_crop).is_null())
    return object;
  object["module"] = quirks_module;
  object["quirks"] = std::move(names);
  return object;
}

}  // namespace switchyard::detail
