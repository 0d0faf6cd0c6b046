// Graphs as lists of ops. Tensors are numbered in the order that they are made: the parameters,
// then the outputs of each node. The numbers of a body's tensors are free again after it.
#include "core/traced.hpp"
#include "files/values.hpp"
#include "files/writer.hpp"
#include "graph/leaves.hpp"
#include "ops/loop/loop.hpp"
#include "ops/registry.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

using LayerNumbers = std::unordered_map<const LayerImpl*, std::size_t>;

// Whether a layer is saved as the bodies of its calls, rather than as traces that it keeps.
bool is_saved_by_calls(const Layer& layer, const Survey& survey) {
  if (!survey.is_recorded(layer)) return false;
  const auto* traced = layer_as<TracedLayer>(layer);
  return traced == nullptr || survey.has_captures(layer) ||
         std::ranges::any_of(traced->traces(), [](const Trace& recorded) {
           return recorded.body.parameters.size() > recorded.arguments;
         });
}

class FunctionWriter {
 public:
  FunctionWriter(const LayerNumbers& layers, LayerWriter& writer)
      : layers_(layers), writer_(writer) {}

  Config write(const Function& function) {
    Config::List parameters;
    for (const Tensor& parameter : function.parameters) {
      Config& entry = parameters.emplace_back(written(type_of(parameter)));
      const Node& node = node_of(parameter);
      if (names_parameters && !input_name(node).empty()) entry["name"] = input_name(node);
      if (is_text_placeholder(parameter)) entry["text"] = true;
      if (node.known && !is_real(parameter.dtype())) entry["value"] = written(*node.known);
      numbers_[parameter] = count_++;
    }
    Config config = write_body(function);
    config["parameters"] = std::move(parameters);
    return config;
  }

  bool names_parameters = false;

 private:
  // `made` are the parameters that are the body's own.
  Config write_body(const Function& body, Tensors made = {}) {
    const Index first = count_;
    for (const Tensor& parameter : made) numbers_[parameter] = count_++;
    Config::List nodes;
    for (const Node* node : sorted_nodes(body)) {
      if (numbers_.contains(node->output()) && is_global(*node)) continue;
      nodes.push_back(write_node(*node));
      for (const Tensor& output : node->outputs()) {
        if (numbers_.emplace(output, count_++).second) made.push_back(output);
      }
    }
    Config config;
    config["nodes"] = std::move(nodes);
    config["results"] = numbers_of(body.results);
    for (const Tensor& tensor : made) numbers_.erase(tensor);
    count_ = first;
    return config;
  }

  Config numbers_of(const Tensors& tensors) const {
    Config::List list;
    for (const Tensor& tensor : tensors) list.emplace_back(numbers_.at(tensor));
    return list;
  }

  Config write_node(const Node& node) {
    Config config;
    config["op"] = std::string(node.op->name);
    const auto [ints, reals, text] =
        node.op->saved != nullptr ? node.op->saved->write(node.attributes) : SavedAttributes();
    if (!ints.empty()) config["ints"] = written(ints);
    if (!reals.empty()) config["reals"] = written(reals);
    if (!text.empty()) config["text"] = text;
    if (node.is(constant_op) && node.known) {
      config["value"] = written(*node.known);
    } else if (node.is(variable_op)) {
      config["variable"] = writer_.write_variable(as_variable(node.output()));
    } else if (const LayerCall* call = layer_call(node)) {
      write_call(node, *call, config);
    } else if (node.is(switch_op)) {
      config["inputs"] = numbers_of({node.inputs[0]});
      config["branches"] = write_branches(node);
    } else if (node.is(loop_op)) {
      write_loop(node, config);
    } else {
      require(find_op(node.op->name) == node.op && !node.op->has(is_internal) && !node.payload,
              "the op {} cannot be saved", node.op->name);
      config["inputs"] = numbers_of(node.inputs);
    }
    return config;
  }

  void write_call(const Node& node, const LayerCall& call, Config& config) const {
    const bool by_calls = is_saved_by_calls(call.layer, writer_.survey());
    const auto [inputs, layout] =
        by_calls ? all_positional(call, node.inputs) : std::pair(node.inputs, call.inputs);
    config["layer"] = layers_.at(identity(call.layer));
    config["inputs"] = numbers_of(inputs);
    config["input_masks"] = written(layout);
    config["output_masks"] = written(call.outputs);
    if (call.flags.training) config["training"] = *call.flags.training;
    if (by_calls) return;
    if (!call.keywords.empty()) config["keywords"] = written(call.keywords);
    if (call.flags.use_causal_mask) config["use_causal_mask"] = true;
    if (call.flags.return_attention_scores) config["return_attention_scores"] = true;
  }

  Config write_branches(const Node& node) {
    Config::List branches;
    for (const Body& body : node.bodies) {
      if (body.fault.empty()) {
        branches.push_back(write_body(body));
      } else {
        branches.emplace_back()["fault"] = body.fault;
      }
    }
    return branches;
  }

  // Its inputs are the limit, the variables and the sequences.
  void write_loop(const Node& node, Config& config) {
    const Body& body = node.bodies[0];
    Tensors inputs = loop_operands(node, node.inputs);
    Tensors own(body.parameters.begin(), body.parameters.begin() + std::ssize(inputs));
    inputs.insert(inputs.begin(), node.inputs[1]);
    config["inputs"] = numbers_of(inputs);
    config["body"] = write_body(body, std::move(own));
  }

  const LayerNumbers& layers_;
  LayerWriter& writer_;
  TensorMap<Index> numbers_;
  Index count_ = 0;
};

// Lists the layers inside `layer` in `config`, for calls to refer to.
LayerNumbers write_children(const Layer& layer, LayerWriter& writer, Config& config) {
  const Folders& folders = writer.survey().folders();
  require(folders.contains(identity(layer)), "is never called, so it has no ops to save");
  LayerNumbers numbers;
  Config::List entries;
  for (const auto& [folder, child] : folders.at(identity(layer))) {
    numbers.emplace(identity(child), numbers.size());
    entries.emplace_back(writer.write(child))["folder"] = folder;
  }
  config["layers"] = std::move(entries);
  return numbers;
}

}  // namespace

Config write_recorded_graph(const Layer& model, LayerWriter& writer) {
  const ModelGraph& graph = layer_as<ModelImpl>(model)->graph();
  Config config;
  const LayerNumbers layers = write_children(model, writer, config);
  FunctionWriter function(layers, writer);
  function.names_parameters = true;
  config["graph"] = function.write(graph.function);
  config["graph"]["output_masks"] = written(graph.layout);
  return config;
}

Config write_recorded_layer(const Layer& layer, LayerWriter& writer) {
  Config config;
  const LayerNumbers layers = write_children(layer, writer, config);
  const LayerState& state = state_of(layer);
  const TensorSet learned(state.learned.begin(), state.learned.end());
  Config::List weights;
  for (const Variable& weight : state.weights)
    weights.emplace_back(writer.write_variable(weight))["learned"] = learned.contains(weight);
  config["weights"] = std::move(weights);

  Config::List traces;
  for (const Trace& recorded : is_saved_by_calls(layer, writer.survey())
                                   ? traces_of_calls(writer.survey().calls_of(layer))
                                   : layer_as<TracedLayer>(layer)->traces()) {
    Config entry = FunctionWriter(layers, writer).write(recorded.body);
    entry["input_masks"] = written(recorded.inputs);
    entry["output_masks"] = written(recorded.outputs);
    entry["reads_ranks"] = recorded.reads_ranks;
    entry["reads_sizes"] = recorded.reads_sizes;
    entry["reads_values"] = recorded.reads_values;
    const auto twin = std::ranges::find_if(traces, [&](const Config& other) {
      return other.at("parameters") == entry.at("parameters") &&
             other.at("input_masks") == entry.at("input_masks");
    });
    if (twin == traces.end()) {
      traces.push_back(std::move(entry));
    } else {
      require(
          *twin == entry,
          "made different ops in two calls on inputs of equal shape; use a layer for each call");
    }
  }
  config["traces"] = std::move(traces);
  return config;
}

}  // namespace switchyard::detail
