#include "model/model_graph.hpp"

#include <set>

#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

std::vector<std::string> names_of_outputs(const Tensors& outputs) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Tensor& output : outputs) {
    const Node& node = node_of(output);
    const LayerCall* call = layer_call(node);
    const std::string stem = call != nullptr           ? call->layer.name()
                             : node.is(placeholder_op) ? input_name(node)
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
    require(!input_name(node).empty(), "input {} of the Model is not an Input", input_names.size());
    require(taken.insert(input_name(node)).second, "two inputs of the Model are named \"{}\"",
            input_name(node));
    input_names.push_back(input_name(node));
  }
  function.parameters = inputs;
  std::tie(function.results, layout) = MaskLayout::flatten(outputs);
  for (const Node* node : sorted_nodes(function)) {
    if (!node->is(placeholder_op)) continue;
    require(!input_name(*node).empty(),
            "an output needs a tensor that was made inside a layer's call");
    fail("an output needs the Input \"{}\", which is not among the Model's inputs ({})",
         input_name(*node), join(input_names));
  }
}

Function ModelGraph::without_masks() const {
  return {function.parameters,
          {function.results.begin(), function.results.begin() + std::ssize(output_names)}};
}

}  // namespace switchyard::detail
