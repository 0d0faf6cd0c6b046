#include "model/model_graph.hpp"

#include <set>

#include "graph/effects.hpp"
#include "graph/leaves.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {
namespace {

std::vector<std::string> names_of_outputs(const Tensors& outputs) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Tensor& output : outputs) {
    const Node& node = node_of(output);
    const LayerCall* call = layer_call(node);
    const std::string stem = call != nullptr           ? call->layer.name()
                             : node.is(placeholder_op) ? node.attributes.text
                                                       : std::string(node.op->name);
    std::string name = stem;
    for (int number = 1; !taken.insert(name).second; ++number)
      name = fmt::format("{}_{}", stem, number);
    names.push_back(name);
  }
  return names;
}

}  // namespace

ModelGraph::ModelGraph(const Tensors& inputs, const Tensors& outputs)
    : output_names(names_of_outputs(outputs)) {
  require(!outputs.empty(), "a Model needs at least one output");
  std::set<std::string> taken;
  for (const Tensor& input : inputs) {
    const Node& node = node_of(input);
    require(node.is(placeholder_op) && !node.attributes.text.empty(),
            "input {} of the Model is not an Input", input_names.size());
    require(taken.insert(node.attributes.text).second, "two inputs of the Model are named \"{}\"",
            node.attributes.text);
    input_names.push_back(node.attributes.text);
  }
  function.parameters = inputs;
  std::tie(function.results, layout) = MaskLayout::flatten(outputs);
  for (const Node* node : sorted_nodes(function)) {
    if (!node->is(placeholder_op)) continue;
    require(!node->attributes.text.empty(),
            "an output needs a tensor that was made inside a layer's call");
    fail("an output needs the Input \"{}\", which is not among the Model's inputs ({})",
         node->attributes.text, join(input_names));
  }
}

Function ModelGraph::lowered(bool training) const {
  return {function.parameters, inline_calls(function, function.parameters, training)};
}

Tensors state_variables(const Function& graph) {
  Tensors variables;
  TensorSet seen;
  visit_nested(graph, [&](const Node& node) {
    if (is_state_update(node) && seen.insert(node.inputs[1]).second)
      variables.push_back(node.inputs[1]);
  });
  return variables;
}

}  // namespace switchyard::detail
