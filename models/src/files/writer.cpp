#include "files/writer.hpp"

#include "files/quirks.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "weights/projection.hpp"

namespace switchyard::detail {
namespace {

Config named_object(const Layer& layer, const std::string& module, Config config) {
  config["name"] = layer.name();
  config["trainable"] = layer.trainable();
  return keras_object(module, state_of(layer).class_name, std::move(config));
}

}  // namespace

Config LayerWriter::write(const Layer& layer) {
  const Index id = layer_ids_.try_emplace(identity(layer), layer_ids_.size()).first->second;
  if (const auto found = composites_.find(identity(layer)); found != composites_.end())
    return found->second;
  auto* model = layer_as<ModelImpl>(layer);
  Config object = in_context(describe(layer), [&] {
    if (survey_.is_recorded(layer))
      return named_object(layer, "switchyard.recorded", write_recorded_layer(layer, *this));
    if (model == nullptr)
      return write_with_quirks(layer, survey_.calls_of(layer),
                               [this](const Layer& inner) { return write(inner); });
    if (auto* chain = layer_as<SequentialImpl>(layer))
      return named_object(layer, model->module(), write_sequential(*chain));
    std::string obstacle;
    if (std::optional<Config> config = write_keras_graph(layer, *this, obstacle))
      return named_object(layer, model->module(), std::move(*config));
    Config recorded = named_object(layer, "switchyard", write_recorded_graph(layer, *this));
    recorded["obstacle"] = obstacle;
    return recorded;
  });
  object["shared_object_id"] = id;
  if (!makes_own_weights(layer) && survey_.calls_of(layer).size() > 1)
    composites_[identity(layer)] = object;
  return object;
}

Config LayerWriter::write_sequential(SequentialImpl& model) {
  Config::List entries;
  UniqueNames names;
  for (const Layer& layer : model.chain()) names.reserve(layer.name());
  // A nested one takes its shape from each call.
  if (&model == identity(root_)) {
    Config& input = entries.emplace_back(write_input_layer(model.graph().function.parameters[0]));
    input["config"]["name"] = names.claim(input.at("config").at("name").text());
  }
  std::unordered_map<const LayerImpl*, std::string> given;
  for (const Layer& layer : model.chain()) {
    std::string& name = given[identity(layer)];
    if (name.empty()) name = names.claim(layer.name());
    entries.emplace_back(write(layer))["config"]["name"] = name;
  }
  Config config;
  config["layers"] = std::move(entries);
  return config;
}

// Stops at the outermost layers that are wholly built in, since those inside them may have no
// configuration of their own.
void LayerWriter::find_makers(const Layer& layer) {
  bool is_plain = true;
  visit_layers(layer, [&](const Layer& inner) { is_plain = is_plain && makes_own_weights(inner); });
  if (survey_.calls_of(layer).empty() && !layer.is(root_)) return;
  if (!is_plain) {
    for (const LayerState::Child& child : state_of(layer).children) find_makers(child.layer);
    return;
  }
  std::size_t position = 0;
  for (const Variable& weight : layer.weights()) makers_->emplace(weight, Maker{layer, position++});
}

Config LayerWriter::write_variable(const Variable& variable) {
  if (!makers_) {
    makers_.emplace();
    find_makers(root_);
  }
  Config config;
  if (const auto found = makers_->find(variable); found != makers_->end()) {
    const auto& [layer, position] = found->second;
    const Node& call = *survey_.calls_of(layer).front();
    Config::List types;
    for (std::size_t i = 0; i < layer_call(call)->positional(); ++i)
      types.push_back(written(type_of(call.inputs[i])));
    config["layer"] = write(layer);
    config["built_for"] = std::move(types);
    config["position"] = position;
    return config;
  }
  const Weight& weight = weight_of(variable);
  config = written(type_of(variable));
  config["id"] = variable_ids_.try_emplace(variable, variable_ids_.size()).first->second;
  config["name"] = weight.name;
  config["trainable"] = weight.trainable;
  config["l1"] = weight.l1;
  config["l2"] = weight.l2;
  if (weight.orthogonal != 0) config["regularizer"] = written(regularizer_of(weight));
  config["constraint"] = written(constraint_of(weight.constraint));
  return config;
}

std::string UniqueNames::claim(const std::string& name) {
  reserve(name);
  return claimed_.insert(name).second ? name : invent(name);
}

std::string UniqueNames::invent(const std::string& stem) {
  std::string name = stem;
  while (!reserved_.insert(name).second) name = fmt::format("{}_{}", stem, ++numbers_[stem]);
  claimed_.insert(name);
  return name;
}

Config write_input_layer(const Tensor& input) {
  Config config;
  const bool is_text = is_text_placeholder(input);
  config["batch_shape"] =
      written(dims_of(input).slice(0, input.rank() - (is_text ? 1 : 0)).to_shape());
  config["dtype"] = is_text ? "string" : to_string(input.dtype());
  config["name"] = input_name(node_of(input));
  return keras_object("keras.layers", "InputLayer", std::move(config));
}

}  // namespace switchyard::detail
