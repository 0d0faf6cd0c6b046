#include "model/model_impl.hpp"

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

ModelImpl::ModelImpl(const Tensors& inputs, const Tensors& outputs, const LayerOptions& options,
                     std::uint64_t first_seed)
    : BuiltinLayer(options),
      seed(first_seed),
      is_sequential_(false),
      graph_(std::make_unique<ModelGraph>(inputs, outputs)) {
  for (const Node* node : keras_order(graph_->function)) {
    if (const LayerCall* call = layer_call(*node)) state().add_child(call->layer);
  }
  track_uses(state(), graph_->function);
  state().built = true;
}

ModelImpl::ModelImpl(const LayerOptions& options, std::uint64_t first_seed)
    : BuiltinLayer(options), seed(first_seed), is_sequential_(true) {}

ModelImpl::~ModelImpl() = default;

Tensors ModelImpl::call(const Tensors& inputs) {
  if (is_sequential_) {
    require(!chain_.empty(), "has no layers");
    Tensors values = inputs;
    for (const Layer& layer : chain_) values = layer.call(values);
    if (!chain_input_.defined() && inputs.size() == 1 && dims_of(inputs[0]).ranked()) {
      Type type{inputs[0].dtype(), dims_of(inputs[0])};
      if (type.shape.rank() > 0 && type.shape[0] < 0) type.shape[0] = batch_rows;
      for (int axis = 1; axis < type.shape.rank(); ++axis)
        type.shape[axis] = std::max(type.shape[axis], unknown_size);
      chain_input_ = make_placeholder(type, state().name + "_input");
    }
    return values;
  }
  const Tensors& parameters = graph_->function.parameters;
  require(inputs.size() == parameters.size(), "takes {} inputs, got {}", parameters.size(),
          inputs.size());
  Tensors arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(compatible(dims_of(inputs[i]), dims_of(parameters[i])),
            "input \"{}\" needs shape {}, got {}", graph_->input_names[i], dims_of(parameters[i]),
            dims_of(inputs[i]));
    arguments.push_back(with_mask(cast_to(inputs[i], parameters[i].dtype()), mask_of(inputs[i])));
  }
  Tensors outputs = call_again(graph_->function, arguments);
  outputs.resize(graph_->layout.values());
  return outputs;
}

void ModelImpl::add(const Sequential::Item& item) {
  const std::scoped_lock lock(mutex_);
  const auto& [layer, input] = parts_of(item);
  if (input.defined()) {
    require(chain_.empty() && !chain_input_.defined(), "the Input of a Sequential must come first");
    chain_input_ = chain_output_ = input;
    return;
  }
  if (chain_output_.defined()) chain_output_ = layer(chain_output_);
  state().adopt(layer);
  chain_.push_back(layer);
  if (graph_) {
    graph_.reset();
    ++trainable_version();  // Outdates the plans.
  }
}

const ModelGraph& ModelImpl::graph() {
  const std::scoped_lock lock(mutex_);
  if (graph_) return *graph_;
  require(chain_input_.defined(),
          "Sequential \"{}\" has no shape yet: give it an Input, or call it first", state().name);
  if (!chain_output_.defined()) {
    Tensor output = chain_input_;
    for (const Layer& layer : chain_) output = layer(output);
    chain_output_ = output;
  }
  graph_ = std::make_unique<ModelGraph>(Tensors{chain_input_}, Tensors{chain_output_});
  return *graph_;
}

const ModelGraph& ModelImpl::graph_for(const Feed& x) {
  const std::scoped_lock lock(mutex_);
  if (is_sequential_ && !chain_input_.defined() && x.entries().size() == 1) {
    Dims shape(x.entries()[0].values.shape());
    require(shape.rank() > 0, "a Sequential needs rows, but was fed a scalar");
    shape[0] = batch_rows;
    in_context(fmt::format("Sequential \"{}\"", state().name), [&] {
      call({make_placeholder({float32, shape})});
    });
  }
  return graph();
}

ModelImpl& impl_of(const Model& model) {
  auto* impl = layer_as<ModelImpl>(model);
  if (impl == nullptr) fail("{} is not a Model", describe(model));
  return *impl;
}

Model as_model(const Layer& layer) {
  Model model;
  static_cast<Layer&>(model) = layer;
  return model;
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
