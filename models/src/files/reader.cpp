#include "files/reader.hpp"

#include <switchyard/input.hpp>

#include "core/random.hpp"
#include "core/weight_memory.hpp"
#include "files/json.hpp"
#include "files/quirks.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "graph/variable.hpp"
#include "weights/projection.hpp"

namespace switchyard::detail {
namespace {

// For what layers keep beside the weights of the file, such as the states of recurrent layers.
constexpr Index spare_elements = Index{1} << 22;

bool is_trainable(const Config& config) { return read_as(config.get("trainable"), true); }

}  // namespace

LayerReader::Level::Level(LayerReader& reader) : reader_(reader) {
  reader.reach(reader.level_ + 1);
  ++reader.level_;
}

LayerReader::LayerReader(const LoadOptions& options, Source source)
    : options_(options),
      source_(source),
      budget_(options.limits.max_ops),
      weights_(std::make_shared<WeightSource>(
          [this](const WeightOptions& weight) { return allocate(weight); })),
      elements_left_(source.weight_bytes + spare_elements) {}

void LayerReader::reach(Index level) {
  require(level <= options_.limits.max_nesting, "is nested deeper than the limit max_nesting = {}",
          options_.limits.max_nesting);
  deepest_ = std::max(deepest_, level);
}

Array LayerReader::allocate(const WeightOptions& options) {
  const Index size = Dims(options.shape).size();
  require(size <= elements_left_,
          "weight \"{}\" has shape {}, but the file has only {} bytes of weights", options.name,
          options.shape, source_.weight_bytes);
  elements_left_ -= size;
  return source_.is_rehearsal ? Array() : weight_zeros(options.shape, options.dtype);
}

void LayerReader::supply_weights(const Layer& layer) const {
  if (source_.draws_weights) return;
  visit_layers(layer, [&](const Layer& inner) { state_of(inner).weight_source = weights_; });
}

std::uint64_t LayerReader::new_seed() const { return source_.is_rehearsal ? 0 : next_seed(); }

Model LayerReader::read_model(const Config& object) {
  const Layer layer = read(object);
  require(layer_as<ModelImpl>(layer) != nullptr, "holds {}, which is not a model", describe(layer));
  Model model = as_model(layer);
  (void)impl_of(model).graph();
  for (const Layer& stand_in : stand_ins_) {
    visit_layers(stand_in, [&](const Layer& inner) {
      if (!stand_in.trainable() && inner.is(stand_in)) inner.set_trainable(false);
      if (layer_as<ModelImpl>(inner) != nullptr) return;
      Children& children = folders_[identity(inner)] = state_of(inner).children;
      for (LayerState::Child& child : children) {
        if (child.slot.empty()) child.slot = child.layer.name();
      }
    });
  }
  return model;
}

Layer LayerReader::read(const Config& object) {
  const auto id = read_as<std::optional<Index>>(object.get("shared_object_id"));
  if (const auto found = id ? shared_.find(*id) : shared_.end(); found != shared_.end()) {
    reach(level_ + found->second.height);
    return found->second.layer;
  }
  require(++layer_count_ <= options_.limits.max_layers,
          "the model has more layers than the limit max_layers = {}", options_.limits.max_layers);
  const Index deepest_before = std::exchange(deepest_, 0);
  const Level level(*this);
  Layer layer = read_new(object);
  if (id) shared_[*id] = {layer, deepest_ - level_ + 1};
  deepest_ = std::max(deepest_, deepest_before);
  return layer;
}

Layer LayerReader::read_new(const Config& object) {
  const std::string& class_name = object.at("class_name").text();
  const Config& module = object.get("module");
  const Config& config = object.at("config");
  if (Layer stand_in = level_ > 1 ? stand_in_for(object) : Layer(); stand_in.defined())
    return stand_in;

  const std::string subject = fmt::format("{} {}", class_name, config.get("name"));
  const bool is_ours =
      module == "switchyard" || module == "switchyard.recorded" || module == quirks_module;
  require(is_ours || is_keras_object(object), "{} is a custom Python class; {}", subject,
          level_ > 1 ? stand_in_advice : "only Sequential and Functional models can be read");
  require(is_ours || class_name != "Lambda", "{} holds Python code; {}", subject, stand_in_advice);
  const bool is_model = class_name == "Sequential" || class_name == "Functional";
  if (!is_model && module != "switchyard.recorded") {
    require(layer_factories().contains(class_name), "{}: this layer class is not supported; {}",
            subject, stand_in_advice);
    Layer layer = read_with_quirks(object, {source_.written_by, options_.compile},
                                   [this](const Config& inner) { return read(inner); });
    supply_weights(layer);
    return layer;
  }
  Children children;
  Layer layer = in_context(subject, [&] {
    if (module == "switchyard.recorded") return read_recorded_layer(object, *this, children);
    if (class_name == "Sequential") return read_sequential(object, children);
    return is_ours ? read_recorded_graph(config, *this, children)
                   : read_keras_graph(config, *this, children);
  });
  state_of(layer).trainable = is_trainable(config);
  reorder(state_of(layer).children, children);
  folders_[identity(layer)] = std::move(children);
  kept_.push_back(layer);
  return layer;
}

Layer LayerReader::stand_in_for(const Config& object) {
  const auto& factories = options_.custom_layers;
  const LayerOptions settings = layer_options(object.at("config"));
  auto found = factories.find(settings.name);
  if (found == factories.end()) found = factories.find(object.at("class_name").text());
  if (found == factories.end()) return {};
  Layer layer = found->second ? found->second(to_json(object.at("config"))) : Layer();
  require(layer.defined(), "custom_layers gave no layer for \"{}\"", found->first);
  if (!settings.name.empty()) state_of(layer).name = settings.name;
  state_of(layer).trainable = is_trainable(object.at("config"));
  supply_weights(layer);
  stand_ins_.push_back(layer);
  return layer;
}

Layer LayerReader::read_sequential(const Config& object, Children& children) {
  const Config& config = object.at("config");
  const auto model = std::make_shared<SequentialImpl>(layer_options(config), new_seed());
  Layer handle(model);
  const Config::List& entries = config.at("layers").list();
  if (level_ == 1 && (entries.empty() || !is_input_layer(entries[0]))) {
    const Config& built = object.get("build_config").get("input_shape");
    Config input;
    input["config"]["batch_shape"] = built.is_null() ? config.get("build_input_shape") : built;
    require(input["config"]["batch_shape"].is_list(),
            "was saved before it was built, so it has no input shape and no weights");
    model->add(read_input_layer(input));
  }
  ChildList list(children);
  for (const Config& entry : entries) {
    if (is_input_layer(entry)) {
      model->add(read_input_layer(entry));
      continue;
    }
    const Layer layer = read(entry);
    list.add(layer, entry);
    model->add(layer);
  }
  return handle;
}

Tensor LayerReader::read_input_layer(const Config& object) const {
  const Config& config = object.at("config");
  return in_context(fmt::format("InputLayer {}", config.get("name")), [&] {
    auto input = read_fields<InputOptions>(config, [](Fields& f, InputOptions& options) {
      f.required("batch_shape", options.batch_shape);
      f("name", options.name);
      std::optional<std::string> dtype;
      f("dtype", dtype);
      options.text = dtype == "string";
      if (!options.text) options.dtype = parse_dtype(dtype.value_or("float32"));
      for (const char* key : {"sparse", "ragged", "optional"}) f.fixed(key, false);
    });
    Dims shape(input.batch_shape);
    if (!source_.keeps_batch_size && shape.rank() > 0) shape[0] = unknown_size;
    input.batch_shape = shape.to_shape();
    return Input(input);
  });
}

Variable LayerReader::read_variable(const Config& config) {
  if (!config.get("layer").is_null()) {
    const Layer layer = read(config.at("layer"));
    if (!state_of(layer).built) {
      Tensors inputs;
      for (const Config& type : config.at("built_for").list())
        inputs.push_back(make_placeholder(read_as<Type>(type)));
      (void)layer.call(inputs);
    }
    const std::vector<Variable> weights = layer.weights();
    const auto position = read_as<std::size_t>(config.at("position"));
    require(position < weights.size(), "{} has no weight {}", describe(layer), position);
    return weights[position];
  }
  Variable& variable = variables_[config.at("id").integer()];
  if (variable.defined()) return variable;
  const auto type = read_as<Type>(config);
  const std::string& name = config.at("name").text();
  require(type.shape.known(), "weight \"{}\" has no fixed shape", name);
  const Shape shape = type.shape.to_shape();
  variable = make_variable({type.dtype, type.shape},
                           allocate({.shape = shape, .dtype = type.dtype, .name = name}),
                           {config.at("trainable").flag(), name});
  Weight& weight = weight_of(variable);
  weight.l1 = config.at("l1").real();
  weight.l2 = config.at("l2").real();
  if (!config.get("regularizer").is_null())
    set_regularizer(weight, shape.rank(), read_as<Regularizer>(config.at("regularizer")));
  weight.constraint = projection_for(read_as<Constraint>(config.get("constraint")), shape);
  return variable;
}

void ChildList::add(const Layer& layer, const Config& object) {
  if (seen_.insert(identity(layer)).second)
    children_.push_back({names_.next(object.at("class_name").text()), layer});
}

LayerOptions layer_options(const Config& config) {
  return {.name = read_as(config.get("name"), std::string())};
}

bool is_input_layer(const Config& object) {
  return object.get("class_name") == "InputLayer" && keras_class_name(object) == "InputLayer";
}

}  // namespace switchyard::detail
