// Rebuilds the lists of ops that recording_writer.cpp writes.
#include "core/traced.hpp"
#include "files/reader.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "ops/listing.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

MaskLayout layout_for(const Tensors& flat, const Config& config) {
  auto layout = read_as<MaskLayout>(config);
  require(flat_count(layout) == flat.size(), "{} tensors do not match their masks", flat.size());
  for (std::size_t i = layout.values(); i < flat.size(); ++i)
    require(flat[i].dtype() == boolean, "a mask must be boolean, got {}", flat[i].dtype());
  return layout;
}

Tensor read_parameter(const Config& config) {
  const auto type = read_as<Type>(config);
  const bool is_text = read_as(config.get("text"), false);
  require(!is_text || (type.dtype == uint8 && type.shape.rank() > 0), "texts must be bytes");
  if (config.get("value").is_null())
    return make_placeholder(type, read_as(config.get("name"), std::string()), is_text);
  return placeholder_like(make_constant(read_as<Array>(config.at("value"))));
}

SavedAttributes attributes_of(const Config& node) {
  return {read_as<std::vector<Index>>(node.get("ints")),
          read_as<std::vector<double>>(node.get("reals")),
          read_as(node.get("text"), std::string())};
}

class FunctionReader {
 public:
  FunctionReader(const Children& layers, LayerReader& reader) : layers_(layers), reader_(reader) {}

  Function read(const Config& config) {
    Function function;
    for (const Config& parameter : config.at("parameters").list())
      function.parameters.push_back(read_parameter(parameter));
    list_.add(function.parameters);
    function.results = read_body(config);
    return function;
  }

 private:
  Tensors read_body(const Config& body) {
    for (const Config& node : body.at("nodes").list()) list_.add(read_node(node));
    return list_.results_at(read_as<Numbers>(body.at("results")));
  }

  Tensors read_node(const Config& node) {
    const std::string& name = node.at("op").text();
    if (name == constant_op.name) return {make_constant(read_as<Array>(node.at("value")))};
    if (name == variable_op.name) return {reader_.read_variable(node.at("variable"))};
    Tensors inputs = list_.inputs_at(read_as<Numbers>(node.at("inputs")));
    if (name == call_op.name) return read_call(node, inputs);
    const OpDef* op = find_listed_op(name);
    require(op != nullptr && !op->has(is_internal), "the op {} is not supported", node.at("op"));
    Attributes attributes = read_attributes(*op, attributes_of(node));
    if (op->bodies == nullptr) return list_.make(*op, std::move(inputs), std::move(attributes));
    const LayerReader::Level level(reader_);
    const std::span<const Config> bodies =
        op == &switch_op ? std::span(node.at("branches").list()) : std::span(&node.at("body"), 1);
    ListedBodies listed{.read = [&](std::size_t k) { return read_body(bodies[k]); }};
    for (const Config& body : bodies)
      listed.faults.push_back(read_as(body.get("fault"), std::string()));
    return list_.make(*op, std::move(inputs), std::move(attributes), listed);
  }

  Tensors read_call(const Config& node, const Tensors& flat) const {
    const auto number = read_as<std::size_t>(node.at("layer"));
    require(number < layers_.size(), "has no layer {}", number);
    const Layer& layer = layers_[number].layer;
    LayerCall call;
    call.inputs = layout_for(flat, node.at("input_masks"));
    call.keywords = read_as<std::vector<std::string>>(node.get("keywords"));
    call.flags = {.training = read_as<std::optional<bool>>(node.get("training")),
                  .return_attention_scores = read_as(node.get("return_attention_scores"), false),
                  .use_causal_mask = read_as(node.get("use_causal_mask"), false)};
    require(call.keywords.size() <= call.inputs.values(), "a call has more keywords than tensors");
    const auto [positional, options] = call.unpack(flat);
    require(keyword_tensors(options).size() == call.keywords.size(),
            "a call has unknown keywords among {}", node.get("keywords"));
    auto [outputs, layout] = MaskLayout::flatten(layer.call(positional, options));
    require(layout == read_as<MaskLayout>(node.at("output_masks")),
            "{} gives other outputs or masks than when it was saved", describe(layer));
    return outputs;
  }

  const Children& layers_;
  LayerReader& reader_;
  ListReader list_;
};

void read_children(const Config& config, LayerReader& reader, Children& children) {
  for (const Config& entry : config.at("layers").list())
    children.push_back({entry.at("folder").text(), reader.read(entry)});
}

}  // namespace

Layer read_recorded_graph(const Config& config, LayerReader& reader, Children& children) {
  read_children(config, reader, children);
  const Config& graph = config.at("graph");
  const Function function = FunctionReader(children, reader).read(graph);
  const MaskLayout layout = layout_for(function.results, graph.at("output_masks"));
  return Layer(std::make_shared<FunctionalImpl>(function.parameters,
                                                layout.restore(function.results),
                                                layer_options(config), reader.new_seed()));
}

Layer read_recorded_layer(const Config& object, LayerReader& reader, Children& children) {
  const Config& config = object.at("config");
  const LayerOptions options = layer_options(config);
  read_children(config, reader, children);
  const OriginScope scope(std::make_shared<const std::string>(options.name));
  std::vector<Trace> traces;
  for (const Config& entry : config.at("traces").list()) {
    Function body = FunctionReader(children, reader).read(entry);
    traces.push_back({body, layout_for(body.parameters, entry.at("input_masks")),
                      layout_for(body.results, entry.at("output_masks")), body.parameters.size(),
                      entry.at("reads_ranks").flag(), entry.at("reads_sizes").flag(),
                      entry.at("reads_values").flag()});
  }
  Layer layer(
      std::make_shared<TracedLayer>(object.at("class_name").text(), std::move(traces), options));
  LayerState& state = state_of(layer);
  for (const auto& [folder, child] : children) state.add_child(child, folder);
  for (const Config& entry : config.at("weights").list()) {
    state.weights.push_back(reader.read_variable(entry));
    if (entry.at("learned").flag()) state.learned.push_back(state.weights.back());
  }
  return layer;
}

}  // namespace switchyard::detail
