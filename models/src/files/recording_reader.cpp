// Rebuilds the lists of ops that recording_writer.cpp writes.
#include "core/traced.hpp"
#include "files/reader.hpp"
#include "files/values.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/loop/loop.hpp"
#include "ops/registry.hpp"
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

Attributes read_attributes(const OpDef& op, const Config& node) {
  if (op.saved == nullptr) return {};
  return op.saved->read({read_as<std::vector<Index>>(node.get("ints")),
                         read_as<std::vector<double>>(node.get("reals")),
                         read_as(node.get("text"), std::string())});
}

Tensor read_update(const Tensors& inputs, const UpdateSpec& spec) {
  require(inputs.size() == 3, "an update cannot take {} inputs", inputs.size());
  return with_update(inputs[0], inputs[1], inputs[2], spec.momentum, spec.kind);
}

class FunctionReader {
 public:
  FunctionReader(const Children& layers, LayerReader& reader) : layers_(layers), reader_(reader) {}

  Function read(const Config& config) {
    for (const Config& parameter : config.at("parameters").list())
      tensors_.push_back(read_parameter(parameter));
    Function function{tensors_, {}};
    function.results = read_body(config);
    return function;
  }

 private:
  Tensors read_body(const Config& body) {
    for (const Config& node : body.at("nodes").list()) {
      for (const Tensor& output : read_node(node)) tensors_.push_back(output);
    }
    return tensors_at(body.at("results"));
  }

  Tensors tensors_at(const Config& numbers) const {
    Tensors list;
    for (const std::size_t number : read_as<std::vector<std::size_t>>(numbers)) {
      require(number < tensors_.size(), "refers to tensor {} before it is made", number);
      list.push_back(tensors_[number]);
    }
    return list;
  }

  Tensors read_node(const Config& node) {
    const std::string& name = node.at("op").text();
    if (name == constant_op.name) return {make_constant(read_as<Array>(node.at("value")))};
    if (name == variable_op.name) return {reader_.read_variable(node.at("variable"))};
    Tensors inputs = tensors_at(node.at("inputs"));
    if (name == call_op.name) return read_call(node, inputs);
    const OpDef* op = name == switch_op.name ? &switch_op
                      : name == loop_op.name ? &loop_op
                                             : find_op(name);
    require(op != nullptr && !op->has(is_internal), "the op {} is not supported", node.at("op"));
    // Only the pass that fuses gives a product a bias.
    require(op->epilogue == nullptr || inputs.size() == 2, "{} cannot take {} inputs", name,
            inputs.size());
    Attributes attributes = in_context(name, [&] { return read_attributes(*op, node); });
    if (op == &switch_op) return read_switch(node, inputs, attributes.as<SwitchSpec>());
    if (op == &loop_op) return read_loop(node, inputs, attributes.as<LoopSpec>());
    if (op == &update_op) return {read_update(inputs, attributes.as<UpdateSpec>())};
    return apply_multi(*op, std::move(inputs), std::move(attributes));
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

  Tensors read_switch(const Config& node, const Tensors& inputs, const SwitchSpec& spec) {
    const LayerReader::Level level(reader_);
    const Config::List& branches = node.at("branches").list();
    require(inputs.size() == 1 && branches.size() == spec.branch_count(),
            "a switch does not match its keys");
    std::vector<std::string> faults;
    for (const Config& branch : branches)
      faults.push_back(read_as(branch.get("fault"), std::string()));
    const std::size_t outer = tensors_.size();
    Tensors outputs = restore_switch(inputs[0], spec, faults, [&](std::size_t k) {
      tensors_.resize(outer);
      return read_body(branches[k]);
    });
    tensors_.resize(outer);
    return outputs;
  }

  Tensors read_loop(const Config& node, const Tensors& inputs, const LoopSpec& spec) {
    const LayerReader::Level level(reader_);
    require(!inputs.empty(), "a loop needs a limit");
    const std::size_t outer = tensors_.size();
    Tensors outputs =
        make_loop(spec, inputs[0], {inputs.begin() + 1, inputs.end()}, [&](const Tensors& own) {
          tensors_.resize(outer);
          tensors_.insert(tensors_.end(), own.begin(), own.end());
          return read_body(node.at("body"));
        });
    tensors_.resize(outer);
    return outputs;
  }

  const Children& layers_;
  LayerReader& reader_;
  Tensors tensors_;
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
