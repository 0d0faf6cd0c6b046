#include "catalog/catalog.hpp"

namespace switchyard::detail {
namespace {

void fields_of_real_layer(Fields& f, LayerState& state) {
  f("trainable", state.trainable);
  f.unless_default("activity_regularizer", state.activity_regularizer);
  Config dtype = "float32";
  f("dtype", dtype);
  const Config& policy = dtype.is_dict() ? dtype.at("config").at("name") : dtype;
  require(policy.is_null() || policy == "float32",
          "the dtype policy {} is not supported, only \"float32\"", policy);
}

void all_fields(Fields& f, BuiltinLayer& layer) {
  LayerState& state = LayerAccess::state(layer);
  f("name", state.name);
  f.ignored("autocast");
  if (layer.is_configured_as_real()) {
    fields_of_real_layer(f, state);
  } else {
    for (const char* key : {"dtype", "trainable"}) f.ignored(key);
  }
  layer.fields(f);
}

}  // namespace

const std::map<std::string, LayerFactory, std::less<>>& layer_factories() {
  // Never destroyed, so that a static destructor can load a model.
  static const auto* const factories = [] {
    auto* by_name = new std::map<std::string, LayerFactory, std::less<>>();
    for (const auto family : {
             activation_layers,
             adaptive_pooling_layers,
             attention_layers,
             augmentation_layers,
             batch_normalization_layers,
             bidirectional_layers,
             cell_layers,
             conv_lstm_layers,
             convolution_layers,
             core_layers,
             einsum_dense_layers,
             embedding_layers,
             encoding_layers,
             expert_layers,
             framing_layers,
             lookup_layers,
             merging_layers,
             plain_attention_layers,
             pooling_layers,
             prediction_only_layers,
             preprocessing_layers,
             recurrent_layers,
             regularization_layers,
             reshaping_layers,
             resizing_layers,
             rnn_layers,
             row_normalization_layers,
             scaling_layers,
             sequence_layers,
             spectral_normalization_layers,
         }) {
      for (const LayerFactory factory : family()) (*by_name)[factory()->class_name()] = factory;
    }
    return by_name;
  }();
  return *factories;
}

bool is_registered(const Layer& layer) {
  const auto* builtin = layer_as<BuiltinLayer>(layer);
  return builtin != nullptr && layer_factories().contains(builtin->class_name());
}

Config write_builtin(const Layer& layer, const WriteLayer& write_inner) {
  require(is_registered(layer), "{} is not a built-in layer", describe(layer));
  BuiltinLayer& builtin = *layer_as<BuiltinLayer>(layer);
  Fields fields(write_inner ? write_inner
                            : [](const Layer& inner) { return write_builtin(inner); });
  all_fields(fields, builtin);
  return keras_object(builtin.module(), builtin.class_name(), fields.finish());
}

Layer read_builtin(const Config& object, const ReadLayer& read_inner) {
  const std::string& class_name = object.at("class_name").text();
  const auto found = layer_factories().find(class_name);
  const std::shared_ptr<BuiltinLayer> layer =
      found != layer_factories().end() ? found->second() : nullptr;
  if (layer == nullptr || object.get("module") != Config(layer->module()))
    (void)keras_class_name(object);
  require(layer != nullptr, "the layer class \"{}\" is not supported", class_name);
  in_context(fmt::format("{} {}", class_name, object.at("config").get("name")), [&] {
    Fields fields(
        object.at("config"),
        read_inner ? read_inner : [](const Config& inner) { return read_builtin(inner); });
    all_fields(fields, *layer);
    fields.finish();
    layer->configure();
  });
  return Layer(layer);
}

}  // namespace switchyard::detail
