#include "files/keras1.hpp"

#include <functional>
#include <set>

#include "files/config_edits.hpp"

namespace switchyard::detail {
namespace {

using Renaming = std::pair<const char*, const char*>;

constexpr auto class_names = std::to_array<Renaming>({{"AtrousConvolution1D", "Conv1D"},
                                                      {"AtrousConvolution2D", "Conv2D"},
                                                      {"Convolution1D", "Conv1D"},
                                                      {"Convolution2D", "Conv2D"},
                                                      {"TimeDistributedDense", "Dense"}});

constexpr auto setting_names =
    std::to_array<Renaming>({{"U_regularizer", "recurrent_regularizer"},
                             {"W_constraint", "kernel_constraint"},
                             {"W_regularizer", "kernel_regularizer"},
                             {"atrous_rate", "dilation_rate"},
                             {"b_constraint", "bias_constraint"},
                             {"b_regularizer", "bias_regularizer"},
                             {"beta_init", "beta_initializer"},
                             {"bias", "use_bias"},
                             {"border_mode", "padding"},
                             {"dropout_U", "recurrent_dropout"},
                             {"dropout_W", "dropout"},
                             {"filter_length", "kernel_size"},
                             {"gamma_init", "gamma_initializer"},
                             {"init", "kernel_initializer"},
                             {"inner_activation", "recurrent_activation"},
                             {"inner_init", "recurrent_initializer"},
                             {"input_dtype", "dtype"},
                             {"length", "size"},
                             {"nb_filter", "filters"},
                             {"p", "rate"},
                             {"pool_length", "pool_size"},
                             {"sigma", "stddev"},
                             {"stride", "strides"},
                             {"subsample", "strides"},
                             {"subsample_length", "strides"}});

constexpr auto merge_modes = std::to_array<Renaming>({{"ave", "Average"},
                                                      {"concat", "Concatenate"},
                                                      {"dot", "Dot"},
                                                      {"max", "Maximum"},
                                                      {"mul", "Multiply"},
                                                      {"sum", "Add"}});

// One that holds its own input layers, or Python code, stays a Merge.
void translate_merge(Config& object) {
  Config& config = object["config"];
  const auto* const found = std::ranges::find_if(
      merge_modes, [&](const Renaming& mode) { return config.get("mode") == mode.first; });
  if (found == merge_modes.end() || has(config, "layers")) return;
  object["class_name"] = found->second;
  if (config.at("mode") == "concat") rename(config, "concat_axis", "axis");
  if (config.at("mode") == "dot") rename(config, "dot_axes", "axes");
  drop_if(config, "output_mask", {});
  for (const char* key : {"mode", "mode_type", "concat_axis", "dot_axes", "output_shape",
                          "output_shape_type", "output_mask_type", "arguments"})
    take(config, key);
}

// Only the last weight penalty of Keras 1 has today's formula. The others stop training.
void translate_training_settings(Config& config) {
  for (auto& [key, value] : config.dict()) {
    if (!value.get("name").is_text() ||
        (!key.ends_with("_regularizer") && !key.ends_with("_constraint")))
      continue;
    const std::string name = take(value, "name").text();
    const bool is_plain = name == "L1L2Regularizer" && key != "activity_regularizer";
    value =
        Config::Dict{{"class_name", is_plain ? "L1L2" : "Keras 1's " + name}, {"config", value}};
  }
}

void translate_padding(Config& padding) {
  const auto pair = [](const Config& before, const Config& after) {
    return Config(Config::List{before, after});
  };
  if (padding.is_list() && padding.list().size() == 4)
    padding = pair(pair(padding.at(0), padding.at(1)), pair(padding.at(2), padding.at(3)));
}

void translate_settings(const std::string& kind, Config& config) {
  for (const auto& [from, to] : setting_names) rename(config, from, to);
  translate_training_settings(config);
  if (has(config, "nb_row"))
    config["kernel_size"] = Config::List{take(config, "nb_row"), take(config, "nb_col")};
  if (config.get("dim_ordering") == "th") config["data_format"] = "channels_first";
  for (const char* ordering : {"th", "tf"}) drop_if(config, "dim_ordering", ordering);
  for (const char* key : {"consume_less", "forget_bias_init"}) take(config, key);
  if (kind == "BatchNormalization") drop_if(config, "mode", 0);
  if (kind == "PReLU") rename(config, "kernel_initializer", "alpha_initializer");
  if (kind == "ZeroPadding2D") translate_padding(config["padding"]);
  if (kind != "Embedding") {
    rename(config, "output_dim", "units");
    take(config, "input_dim");
    return;
  }
  for (const std::string part : {"_initializer", "_regularizer", "_constraint"})
    rename(config, "kernel" + part, "embeddings" + part);
  // It dropped whole rows of the table. As a penalty that we lack, it stops only training.
  if (const Config rate = take(config, "dropout"); !rate.is_null() && rate != 0)
    config["activity_regularizer"] = Config::Dict{{"class_name", "Keras 1's Embedding dropout"}};
}

// Parents first.
void visit_objects(Config& object, const std::function<void(Config&)>& visit) {
  visit(object);
  Config& config = object["config"];
  if (config.get("layer").is_dict()) visit_objects(config["layer"], visit);
  if (object.at("class_name") != "Sequential" && object.at("class_name") != "Model") return;
  for (Config& layer : (config.is_list() ? config : config["layers"]).list())
    visit_objects(layer, visit);
}

// These layers took theirs from the user's settings and did not save it, so the others must tell.
void complete_orderings(Config& model) {
  std::set<std::string> orderings;
  visit_objects(model, [&](const Config& object) {
    const Config& ordering = object.get("config").get("dim_ordering");
    if (ordering.is_text()) orderings.insert(ordering.text());
  });
  visit_objects(model, [&](Config& object) {
    const Config& kind = object.at("class_name");
    if (has(object.at("config"), "dim_ordering") ||
        (kind != "Cropping2D" && kind != "SpatialDropout2D" && kind != "UpSampling2D" &&
         kind != "ZeroPadding2D"))
      return;
    require(orderings.size() == 1, "the file does not tell the dim_ordering of its {} layer", kind);
    object["config"]["dim_ordering"] = *orderings.begin();
  });
}

void translate_layer(Config& object) {
  for (const auto& [from, to] : class_names) {
    if (object.at("class_name") == from) object["class_name"] = to;
  }
  const std::string kind = object.at("class_name").text();
  if (kind == "Merge") return translate_merge(object);
  if (kind != "Sequential" && kind != "Model") translate_settings(kind, object["config"]);
}

}  // namespace

void translate_keras1(Config& model) {
  complete_orderings(model);
  visit_objects(model, translate_layer);
}

}  // namespace switchyard::detail
