#include "model/model_graph.hpp"

#include "graph/leaves.hpp"
#include "ops/effects.hpp"

namespace switchyard::detail {
namespace {

std::vector<std::string> names_of_outputs(const Tensors& outputs) {
  std::vector<std::string> names;
  std::set<std::string> taken;
  for (const Tensor& output : outputs) names.push_back(claim_name(name_of_maker(output), taken));
  return names;
}

}  // namespace

std::string name_of_maker(const Tensor& x) {
  const Tensor made = without_named_losses(x);
  const Node& node = node_of(made);
  if (const LayerCall* call = layer_call(node)) return call->layer.name();
  return input_name(node).empty() ? std::string(node.op->name) : input_name(node);
}

std::string claim_name(const std::string& stem, std::set<std::string>& taken) {
  std::string name = stem;
  for (int number = 1; !taken.insert(name).second; ++number)
    name = fmt::format("{}_{}", stem, number);
  return name;
}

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
