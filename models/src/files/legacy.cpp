#include "files/legacy.hpp"

#include <functional>
#include <utility>

#include "files/config_edits.hpp"
#include "files/keras1.hpp"

namespace switchyard::detail {
namespace {

// Python's tuples, shapes and NumPy values as plain lists and numbers. In the arguments of calls,
// arrays keep their dtypes.
void unwrap(Config& value, bool keeps_arrays = false) {
  if (value.is_dict()) {
    const Config& kind = value.get("class_name");
    if (kind == "__tuple__" || kind == "TensorShape" || kind == "__tensor_shape__") {
      Config items = take(value, has(value, "items") ? "items" : "config");
      value = has(items, "value") ? take(items, "value") : std::move(items);
    } else if (!keeps_arrays && (kind == "__numpy__" || kind == "__tensor__")) {
      value = take(value["config"], "value");
    } else if (value.get("type") == "ndarray") {
      value = take(value, "value");
    }
  }
  if (value.is_list()) {
    for (Config& entry : value.list()) unwrap(entry, keeps_arrays);
  } else if (value.is_dict()) {
    for (auto& [key, entry] : value.dict())
      unwrap(entry, keeps_arrays || key == "inbound_nodes" || key == "traces" || key == "graph");
  }
}

bool is_half_precision(const Config& dtype) {
  const Config& name = dtype.is_dict() ? dtype.get("config").get("name") : dtype;
  return name == "float16" || name == "bfloat16" || name == "mixed_float16" ||
         name == "mixed_bfloat16";
}

// Keras 2 has been packaged under three names. Half precision runs in float32.
void unify_modules_and_dtypes(Config& value) {
  if (value.is_list()) std::ranges::for_each(value.list(), unify_modules_and_dtypes);
  if (!value.is_dict()) return;
  for (auto& [key, entry] : value.dict()) {
    if (key == "dtype" && is_half_precision(entry)) entry = "float32";
    for (const std::string_view package : {"tf_keras.", "tensorflow.python.keras."}) {
      if (key == "module" && entry.is_text() && (entry.text() + ".").starts_with(package))
        entry = "keras" + entry.text().substr(package.size() - 1);
    }
    unify_modules_and_dtypes(entry);
  }
}

bool is_reference(const Config& value) {
  return value.is_list() && value.list().size() >= 3 && value.at(0).is_text() &&
         value.at(1).is_number() && value.at(2).is_number();
}

// Turns each [layer, call, output] into a tensor.
Config with_tensors(Config value) {
  if (is_reference(value)) {
    if (value.at(0) == "_CONSTANT_VALUE") return value.at(2);
    value.list().resize(3);
    Config tensor;
    tensor["class_name"] = "__keras_tensor__";
    tensor["config"]["keras_history"] = std::move(value);
    return tensor;
  }
  if (value.is_list()) {
    for (Config& entry : value.list()) entry = with_tensors(std::move(entry));
  } else if (value.is_dict()) {
    for (auto& [key, entry] : value.dict()) entry = with_tensors(std::move(entry));
  }
  return value;
}

void visit_references(Config& value, const std::function<void(Config&)>& visit) {
  if (is_reference(value)) visit(value);
  if (value.is_list()) {
    for (Config& entry : value.list()) visit_references(entry, visit);
  } else if (value.is_dict()) {
    for (auto& [key, entry] : value.dict()) visit_references(entry, visit);
  }
}

// A call was its inputs, each as [layer, call, output, keywords].
Config modern_call(Config old) {
  Config keywords = Config::Dict();
  visit_references(old, [&](Config& input) {
    if (input.list().size() > 3 && input.at(3).is_dict()) keywords = input.at(3);
  });
  Config call;
  call["fixed_training"] = take(keywords, "training");
  drop_if(keywords, "constants", {});
  // States count as inputs, beside which a recurrent layer obeys its mask.
  const Config states = take(keywords, "initial_state");
  if (!states.is_null() && old.list().size() == 1) old.list().push_back(states);
  Config inputs = with_tensors(std::move(old));
  call["args"] =
      Config::List(1, inputs.is_list() && inputs.list().size() == 1 ? inputs.at(0) : inputs);
  call["kwargs"] = with_tensors(std::move(keywords));
  return call;
}

// Most nested models counted their own making as call 0. Every call is referred to, so the highest
// number tells.
void renumber_nested_calls(Config& model) {
  struct Nested {
    Index calls, highest;
    bool is_functional;
  };
  std::map<std::string, Nested> nested;
  for (const Config& entry : model.at("layers").list()) {
    const bool is_functional = entry.at("class_name") == "Functional";
    if (is_functional || entry.at("class_name") == "Sequential")
      nested[entry.at("name").text()] = {std::ssize(entry.at("inbound_nodes").list()), 0,
                                         is_functional};
  }
  const auto visit_all = [&](const std::function<void(Config&, Nested&, bool)>& visit) {
    bool is_output = false;
    const auto on_reference = [&](Config& reference) {
      const auto found = nested.find(reference.at(0).text());
      if (found != nested.end()) visit(reference.list()[1], found->second, is_output);
    };
    for (Config& entry : model["layers"].list())
      visit_references(entry["inbound_nodes"], on_reference);
    is_output = true;
    visit_references(model["output_layers"], on_reference);
  };
  visit_all([](Config& number, Nested& inner, bool) {
    require(number.integer() >= 0 && number.integer() <= inner.calls,
            "a nested model has no call {}", number);
    inner.highest = std::max(inner.highest, number.integer());
  });
  visit_all([](Config& number, Nested& inner, bool is_output) {
    number = number.integer() - (inner.highest >= inner.calls ? 1 : 0) +
             (is_output && inner.is_functional ? 1 : 0);
  });
}

// TensorFlow functions that were applied straight to tensors, as the Keras ops of today.
void modernise_function_entry(Config& entry) {
  static constexpr auto ops = std::to_array<std::pair<std::string_view, const char*>>(
      {{"__operators__.add", "Add"},
       {"__operators__.eq", "Equal"},
       {"__operators__.ne", "NotEqual"},
       {"cast", "Cast"},
       {"clip_by_value", "Clip"},
       {"concat", "Concatenate"},
       {"expand_dims", "ExpandDims"},
       {"math.abs", "Absolute"},
       {"math.add", "Add"},
       {"math.divide", "Divide"},
       {"math.exp", "Exp"},
       {"math.log", "Log"},
       {"math.maximum", "Maximum"},
       {"math.minimum", "Minimum"},
       {"math.multiply", "Multiply"},
       {"math.negative", "Negative"},
       {"math.pow", "Power"},
       {"math.reduce_max", "Max"},
       {"math.reduce_mean", "Mean"},
       {"math.reduce_min", "Min"},
       {"math.reduce_sum", "Sum"},
       {"math.sigmoid", "Sigmoid"},
       {"math.sqrt", "Sqrt"},
       {"math.square", "Square"},
       {"math.subtract", "Subtract"},
       {"math.tanh", "Tanh"},
       {"math.truediv", "TrueDivide"},
       {"nn.relu", "Relu"},
       {"nn.softmax", "Softmax"},
       {"reshape", "Reshape"},
       {"stack", "Stack"},
       {"compat.v1.squeeze", "Squeeze"},
       {"compat.v1.transpose", "Transpose"},
       {"__operators__.getitem", "GetItem"}});
  const Config& function = entry.at("config").get("function");
  const auto* const found = std::ranges::find_if(
      ops, [&](const auto& op) { return function.is_text() && op.first == function.text(); });
  if (found == ops.end() || entry.at("inbound_nodes").list().size() != 1) return;
  Config& call = entry["inbound_nodes"].list()[0];
  Config settings = std::exchange(call["kwargs"], Config::Dict());
  if (has(settings, "y")) call["args"].list().push_back(take(settings, "y"));
  if (has(settings, "slice_spec")) {
    Config key = take(settings, "slice_spec");
    if (!key.is_list()) key = Config::List(1, key);
    for (Config& part : key.list()) {
      if (has(part, "start")) part = Config::Dict{{"class_name", "__slice__"}, {"config", part}};
    }
    call["args"].list().push_back(std::move(key));
  }
  rename(settings, "shape", "newshape");
  rename(settings, "perm", "axes");
  rename(settings, "clip_value_min", "x_min");
  rename(settings, "clip_value_max", "x_max");
  drop_if(settings, "conjugate", false);
  entry["module"] = "keras.src.ops";
  entry["class_name"] = found->second;
  entry["config"] = std::move(settings);
}

void modernise_settings(Config& object) {
  const std::string kind = object.at("class_name").text();
  Config& config = object["config"];
  if (kind == "InputLayer") return rename(config, "batch_input_shape", "batch_shape");
  // An integer dtype was that of the input, and the first layer's shape is in an InputLayer by now.
  if (config.get("dtype").is_text() && config.at("dtype").text().find("int") != std::string::npos)
    take(config, "dtype");
  for (const char* key : {"batch_input_shape", "input_length", "implementation"}) take(config, key);
  for (const char* key : {"activation", "recurrent_activation"}) {
    if (config.get(key) == "hard_sigmoid") config[key] = "keras2_hard_sigmoid";
  }
  drop_if(config, "time_major", false);
  const bool is_batch_normalization =
      kind.starts_with("BatchNormalization") || kind == "SyncBatchNormalization";
  if (is_batch_normalization) object["class_name"] = "BatchNormalization";
  if (kind == "CuDNNLSTM" || kind == "CuDNNGRU") object["class_name"] = kind.substr(5);
  if (kind == "RandomContrast" && config.get("factor").is_number())
    config["factor"] = Config::List(2, config.at("factor"));
  if (kind == "LeakyReLU") rename(config, "alpha", "negative_slope");
  if (kind == "ThresholdedReLU") {
    object["class_name"] = "ReLU";
    rename(config, "theta", "threshold");
  }
  if (kind == "GRU" && !has(config, "reset_after")) config["reset_after"] = false;
  if (is_batch_normalization && config.get("axis").is_list() &&
      config.at("axis").list().size() == 1)
    config["axis"] = Config(config.at("axis").at(0));
  if (kind == "MultiHeadAttention") {
    for (const char* key : {"query_shape", "key_shape", "value_shape"}) take(config, key);
  }
  // These inherited settings that they never used.
  const bool is_depthwise = kind.starts_with("Depthwise") || kind.starts_with("Separable");
  if (is_depthwise || kind.ends_with("Transpose")) drop_if(config, "groups", 1);
  for (const char* key : {"kernel_initializer", "kernel_regularizer", "kernel_constraint"}) {
    if (is_depthwise) take(config, key);
  }
}

void add_input_layer(Config& model) {
  Config::List& layers = model["layers"].list();
  if (layers.empty() || layers[0].at("class_name") == "InputLayer") return;
  // A nested model at the head has the shape.
  const Config* head = &layers[0].at("config");
  while (head->is_list() || has(*head, "layers"))
    head = &(head->is_list() ? *head : head->at("layers")).at(0).at("config");
  const Config& first = *head;
  if (first.get("batch_input_shape").is_null()) return;
  Config input;
  input["class_name"] = "InputLayer";
  input["config"]["batch_shape"] = first.at("batch_input_shape");
  if (first.get("dtype").is_text()) input["config"]["dtype"] = first.at("dtype");
  if (first.get("name").is_text()) input["config"]["name"] = first.at("name").text() + "_input";
  layers.insert(layers.begin(), std::move(input));
}

void modernise_layer(Config& object, bool is_keras2) {
  if (!is_keras_object(object)) return;
  if (object.at("class_name") == "Model") object["class_name"] = "Functional";
  Config& config = object["config"];
  if (object.at("class_name") == "Sequential") {
    if (config.is_list()) config = Config::Dict{{"layers", config}};
    if (is_keras2) add_input_layer(config);
    for (Config& layer : config["layers"].list()) modernise_layer(layer, is_keras2);
    return;
  }
  if (object.at("class_name") != "Functional") {
    for (const char* key : {"layer", "backward_layer"}) {
      if (config.get(key).is_dict()) modernise_layer(config[key], is_keras2);
    }
    if (config.get("activation").get("config").is_dict())
      modernise_layer(config["activation"], is_keras2);
    if (is_keras2) modernise_settings(object);
    return;
  }
  for (Config& entry : config["layers"].list()) {
    modernise_layer(entry, is_keras2);
    // An .h5 file names no modules, but every layer there has `trainable`, and no op does.
    if (!is_keras2 && !has(entry, "module") && !has(entry.at("config"), "trainable") &&
        !has(entry.at("config"), "layers") && entry.at("class_name") != "InputLayer")
      entry["module"] = "keras.src.ops";
  }
  if (!is_keras2) return;
  renumber_nested_calls(config);
  for (Config& entry : config["layers"].list()) {
    for (Config& call : entry["inbound_nodes"].list()) call = modern_call(std::move(call));
    if (entry.at("class_name") == "TFOpLambda" || entry.at("class_name") == "SlicingOpLambda")
      modernise_function_entry(entry);
  }
}

void modernise_training(Config& config, bool is_keras2) {
  rename(config, "optimizer_config", "optimizer");
  if (!is_keras2) return;
  config["is_from_keras2"] = true;
  config["rate_is_a_variable"] = false;
  config["slots_are_by_kind"] =
      config.get("optimizer").get("config").get("is_legacy_optimizer") != false;
  Config& optimizer = config["optimizer"];
  if (!optimizer.get("class_name").is_text() || !optimizer.get("config").is_dict()) return;
  // Keras 2.11 registered its own optimizers as custom classes.
  constexpr std::string_view prefix = "Custom>";
  if (optimizer.at("class_name").text().starts_with(prefix) &&
      has(optimizer.at("config"), "is_legacy_optimizer"))
    optimizer["class_name"] = optimizer.at("class_name").text().substr(prefix.size());
  Config& settings = optimizer["config"];
  rename(settings, "lr", "learning_rate");
  drop_if(settings, "decay", 0);
  for (const char* key : {"is_legacy_optimizer", "jit_compile"}) take(settings, key);
  if (!(settings.get("use_ema") == true)) take(settings, "ema_overwrite_frequency");
}

}  // namespace

void modernise(Config& root, int keras_version) {
  require(keras_version >= 1, "files from Keras {} are not supported", keras_version);
  unwrap(root);
  unify_modules_and_dtypes(root);
  if (keras_version == 1) translate_keras1(root);
  modernise_layer(root, keras_version <= 2);
  const Config& training = root.get("compile_config");
  if (training.is_dict() && !training.dict().empty())
    modernise_training(root["compile_config"], keras_version <= 2);
}

}  // namespace switchyard::detail
