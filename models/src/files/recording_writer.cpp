// Graphs as lists of ops: see ops/listing.hpp.
#include "core/traced.hpp"
#include "files/values.hpp"
#include "files/writer.hpp"
#include "graph/leaves.hpp"
#include "ops/listing.hpp"
#include "ops/loop/loop.hpp"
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
      list_.add_parameter(parameter);
    }
    Config config = listed([&](const auto& write) { return list_.write(function, write); });
    config["parameters"] = std::move(parameters);
    return config;
  }

  bool names_parameters = false;

 private:
  Config listed(const std::function<Numbers(const ListWriter::WriteNode&)>& walk) {
    Config::List nodes;
    const Numbers results = walk([&](const Node& node) { nodes.push_back(write_node(node)); });
    Config config;
    config["nodes"] = std::move(nodes);
    config["results"] = as_list(results);
    return config;
  }

  Config write_body(const Node& node, const Body& body) {
    return listed([&](const auto& write) { return list_.write_body(node, body, write); });
  }

  static Config as_list(const Numbers& numbers) {
    return Config::List(numbers.begin(), numbers.end());
  }

  Config write_node(const Node& node) {
    Config config;
    config["op"] = std::string(node.op->name);
    const auto [ints, reals, text] = saved_attributes(node);
    if (!ints.empty()) config["ints"] = written(ints);
    if (!reals.empty()) config["reals"] = written(reals);
    if (!text.empty()) config["text"] = text;
    if (node.is(constant_op) && node.known) {
      config["value"] = written(*node.known);
    } else if (node.is(variable_op)) {
      config["variable"] = writer_.write_variable(as_variable(node.output()));
    } else if (const LayerCall* call = layer_call(node)) {
      write_call(node, *call, config);
    } else {
      require(
          find_listed_op(node.op->name) == node.op && !node.op->has(is_internal) && !node.payload,
          "the op {} cannot be saved", node.op->name);
      config["inputs"] = as_list(list_.inputs_of(node));
      if (node.is(switch_op)) config["branches"] = write_branches(node);
      if (node.is(loop_op)) config["body"] = write_body(node, node.bodies[0]);
    }
    return config;
  }

  void write_call(const Node& node, const LayerCall& call, Config& config) const {
    const bool by_calls = is_saved_by_calls(call.layer, writer_.survey());
    const auto [inputs, layout] = by_calls ? all_positional(call, node.copy_of_inputs())
                                           : std::pair(node.copy_of_inputs(), call.inputs);
    config["layer"] = layers_.at(identity(call.layer));
    config["inputs"] = as_list(list_.numbers_of(inputs));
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
        branches.push_back(write_body(node, body));
      } else {
        branches.emplace_back()["fault"] = body.fault;
      }
    }
    return branches;
  }

  const LayerNumbers& layers_;
  LayerWriter& writer_;
  ListWriter list_;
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
