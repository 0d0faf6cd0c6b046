// A graph of layers and ops as the entries of a Keras Functional model.
#include "files/keras_ops.hpp"
#include "files/taken_masks.hpp"
#include "files/values.hpp"
#include "files/writer.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

// Thrown inside this file when Keras has no form for something.
struct Inexpressible {};

void need(bool holds) {
  if (!holds) throw Inexpressible{};
}

// The mask that Keras would pass along with `value` unasked.
Tensor implied_mask(const Tensor& value) {
  const Node& node = node_of(value);
  const LayerCall* call = layer_call(node);
  if (call == nullptr || std::cmp_greater_equal(output_of(value), call->outputs.values()))
    return {};
  const int position = call->outputs.mask_positions[output_of(value)];
  return position < 0 ? Tensor() : node.output(position);
}

bool has_implied_mask(const Tensor& handle) { return mask_of(handle).is(implied_mask(handle)); }

// Keras spells out the mask that a layer makes as ops on that layer's input, which moves the layers
// before it in its order. That cannot swap weights if no others lie on a parallel path.
bool mask_ops_may_reorder(const Nodes& nodes) {
  const auto has_weights = [](const Node* node) {
    return layer_call(*node) != nullptr && !layer_call(*node)->layer.weights().empty();
  };
  TensorSet spelled_out;
  for (const Node* node : nodes) {
    if (node->op->name == "not_equal") spelled_out.insert(node->inputs[0]);
  }
  for (const Node* maker : nodes) {
    const LayerCall* call = layer_call(*maker);
    if (call == nullptr || maker->inputs.size() != 1 || !implied_mask(maker->output()).defined() ||
        spelled_out.contains(maker->inputs[0]))
      continue;
    const Nodes before = sorted_nodes(maker->copy_of_inputs(), [](const Tensor&) { return false; });
    if (std::ranges::none_of(before, has_weights)) continue;
    const std::unordered_set<const Node*> earlier(before.begin(), before.end());
    std::unordered_set<const Node*> later{maker};
    for (const Node* node : nodes) {
      if (std::ranges::any_of(node->inputs,
                              [&](const Tensor& t) { return later.contains(&node_of(t)); }))
        later.insert(node);
      if (!earlier.contains(node) && !later.contains(node) && has_weights(node)) return true;
    }
  }
  return false;
}

// Keras numbers those ops from the start in each process, whatever names a file has.
bool is_name_of_mask_op(const std::string& name) {
  const std::string stem = name.substr(0, name.find_last_not_of("_0123456789") + 1);
  return std::ranges::count(std::array{"any", "concatenate", "expand_dims", "logical_or",
                                       "not_equal", "ones_like", "zeros_like"},
                            stem) > 0;
}

bool makes_masks(const Node* node) {
  const LayerCall* call = layer_call(*node);
  return call != nullptr && flat_count(call->outputs) > call->outputs.values();
}

class KerasGraphWriter {
 public:
  KerasGraphWriter(const ModelGraph& graph, LayerWriter& writer, std::string& obstacle)
      : graph_(graph), writer_(writer), obstacle_(obstacle) {}

  Config write() {
    const Nodes order = keras_order(graph_.function);
    for (const Node* node : order) {
      if (const LayerCall* call = layer_call(*node)) names_.reserve(call->layer.name());
    }
    has_masks_ = std::ranges::any_of(order, makes_masks);
    obstacle_ = "an Input of unknown rank";
    for (const Tensor& input : graph_.function.parameters) add_input(input);
    for (const Node* node : order) {
      if (const LayerCall* call = layer_call(*node)) add_layer(call->layer);
    }
    const Nodes nodes = sorted_nodes(graph_.function);
    for (const Node* node : nodes) add_node(*node);
    obstacle_ = "a mask";
    need(!mask_ops_may_reorder(nodes));

    Config::List entries = std::move(inputs_);
    for (const Node* node : order) {
      if (constants_.contains(node)) continue;
      const LayerCall* call = layer_call(*node);
      const auto found = entries_.find(call != nullptr ? identity(call->layer) : key_of(node));
      if (found == entries_.end()) continue;
      Entry& entry = found->second;
      if (call != nullptr) entry.object = writer_.write(call->layer);
      if (call != nullptr && would_clash(call->layer.name()))
        entry.object["own_name"] = call->layer.name();
      entries.push_back(finished(std::move(entry)));
      entries_.erase(found);
    }
    Config config;
    config["input_layers"] = ends(graph_.function.parameters);
    config["output_layers"] = ends(graph_.outputs());
    config["layers"] = std::move(entries);
    return config;
  }

 private:
  struct Entry {
    std::string name;
    Config object{};
    Config::List calls{};
  };

  static const void* key_of(const Node* node) { return node; }

  static Config finished(Entry entry) {
    entry.object["name"] = entry.name;
    entry.object["config"]["name"] = entry.name;
    entry.object["inbound_nodes"] = std::move(entry.calls);
    return std::move(entry.object);
  }

  void add_input(const Tensor& input) {
    need(dims_of(input).ranked());
    const std::string name = names_.claim(input_name(node_of(input)));
    histories_[input] = {name, 0, 0};
    inputs_.push_back(finished({name, write_input_layer(input)}));
  }

  bool would_clash(const std::string& name) const { return has_masks_ && is_name_of_mask_op(name); }

  void add_layer(const Layer& layer) {
    if (entries_.contains(identity(layer))) return;
    const std::string& name = layer.name();
    entries_[identity(layer)] = {would_clash(name) ? names_.invent(name + "_layer")
                                                   : names_.claim(name)};
  }

  void add_node(const Node& node) {
    if (const LayerCall* call = layer_call(node)) {
      obstacle_ = "this call of " + state_of(call->layer).class_name;
      return add_call(node, *call);
    }
    const std::string op_name(node.op->name);
    obstacle_ = op_name == "switch" ? "switch_case" : op_name;
    need(node.payload == nullptr && node.bodies.empty());
    const auto is_constant = [&](const Tensor& t) { return constants_.contains(&node_of(t)); };
    if (std::ranges::all_of(node.inputs, is_constant)) {
      need(node.known != nullptr);
      constants_.insert(&node);
      return;
    }
    Config::List operands;
    for (const Tensor& input : node.inputs)
      operands.push_back(is_constant(input) ? constant(*node_of(input).known) : tensor(input));
    std::optional<KerasOp> op = keras_op_for(node, std::move(operands));
    if (!op) throw Inexpressible{};
    const std::string name = names_.invent(would_clash(op_name) ? op_name + "_op" : op_name);
    const Config::Dict call{{"args", std::move(op->arguments)}, {"kwargs", Config::Dict()}};
    entries_[&node] = {name, std::move(op->object), Config::List(1, call)};
    histories_[node.output()] = {name, 0, op->output};
  }

  void add_call(const Node& node, const LayerCall& call) {
    // Keras overrides a stored `training`.
    need(!writer_.survey().has_captures(call.layer) && !call.flags.training);
    need(call.keywords.empty() || !writer_.survey().is_recorded(call.layer));
    auto [positional, options] = call.unpack(node.copy_of_inputs());
    need(!positional.empty());
    if (is_recurrent(call.layer) && positional.size() > 1) {
      // Keras 3 takes states only as a keyword, and then overlooks a mask that is not one too.
      need(options.mask.defined() || !mask_of(positional[0]).defined());
      options.initial_state.assign(positional.begin() + 1, positional.end());
      positional.resize(1);
    }
    Config::List arguments;
    for (const Tensor& input : positional) arguments.push_back(tensor(input));
    Config keywords = Config::Dict();
    for (const auto& [keyword, value] : keyword_tensors(options)) {
      need(has_implied_mask(value));
      Config& entry = keywords[keyword];
      if (keyword == "initial_state" && entry.is_null()) entry = Config::List();
      (entry.is_list() ? entry.list().emplace_back() : entry) = tensor(value);
    }
    if (options.use_causal_mask) keywords["use_causal_mask"] = true;
    if (options.return_attention_scores) keywords["return_attention_scores"] = true;
    const std::string& kind = state_of(call.layer).class_name;
    // Keras's cells take their states as one nested argument.
    need((!kind.ends_with("Cell") && kind != "StackedRNNCells") ||
         writer_.survey().is_recorded(call.layer));
    const bool takes_list =
        arguments.size() > 1 && kind != "MultiHeadAttention" && kind != "GroupQueryAttention";
    if (!std::ranges::all_of(positional, has_implied_mask)) {
      need(takes_list && !options.mask.defined());
      Config::List masks;
      for (const Tensor& input : positional) {
        need(mask_of(input).defined() || has_implied_mask(input));
        masks.push_back(mask_of(input).defined() ? tensor(mask_of(input)) : Config());
      }
      keywords["mask"] = std::move(masks);
    }
    if (takes_list) arguments = Config::List(1, Config(arguments));

    Entry& entry = entries_.at(identity(call.layer));
    for (std::size_t i = 0; i < call.outputs.values(); ++i)
      histories_[node.output(static_cast<int>(i))] = {entry.name, entry.calls.size(), i};
    entry.calls.emplace_back(
        Config::Dict{{"args", std::move(arguments)}, {"kwargs", std::move(keywords)}});
  }

  static Config constant(const Array& value) {
    const bool is_python_number =
        value.shape().rank() == 0 && (value.dtype() == float32 || value.dtype() == int32);
    return is_python_number ? nested_values(value) : written(value);
  }

  const Config::List& history(const Tensor& value) const {
    need(histories_.contains(value) && dims_of(value).ranked());
    return histories_.at(value);
  }

  Config tensor(const Tensor& value) const {
    Config object;
    object["class_name"] = "__keras_tensor__";
    object["config"]["keras_history"] = history(value);
    object["config"]["shape"] = written(dims_of(value).to_shape());
    object["config"]["dtype"] = to_string(value.dtype());
    return object;
  }

  Config ends(const Tensors& handles) const {
    Config::List triples;
    for (const Tensor& handle : handles) {
      need(has_implied_mask(handle));
      Config::List triple = history(handle);
      const LayerCall* call = layer_call(node_of(handle));
      // Here alone, Keras counts the calls of a nested Functional model from 1.
      if (call != nullptr && state_of(call->layer).class_name == "Functional")
        triple[1] = triple[1].integer() + 1;
      triples.emplace_back(std::move(triple));
    }
    return triples.size() == 1 ? triples[0] : Config(triples);
  }

  const ModelGraph& graph_;
  LayerWriter& writer_;
  std::string& obstacle_;  // What is being written.
  bool has_masks_ = false;
  UniqueNames names_;
  Config::List inputs_;
  std::unordered_map<const void*, Entry> entries_;  // By layer, or by the node of an op.
  std::unordered_set<const Node*> constants_;
  TensorMap<Config::List> histories_;
};

}  // namespace

std::optional<Config> write_keras_graph(const Layer& model, LayerWriter& writer,
                                        std::string& obstacle) {
  const ModelGraph& graph = layer_as<ModelImpl>(model)->graph();
  try {
    obstacle = "a mask that outlasts MultiHeadAttention";
    need(!keras_would_lose_a_mask(graph.function));
    // Only the calls of a nested model show the masks that it is given.
    for (const Node* call : writer.survey().calls_of(model))
      need(!keras_would_lose_a_mask(call->bodies[0]));
    return KerasGraphWriter(graph, writer, obstacle).write();
  } catch (const Inexpressible&) {
    return std::nullopt;
  }
}

}  // namespace switchyard::detail
