#include <switchyard/layers/reshaping.hpp>
#include <switchyard/ops/arrays.hpp>

#include "core/elements.hpp"
#include "editing/pruning.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "model/model_impl.hpp"

namespace switchyard {
namespace detail {
namespace {

// The input's type, with the free sizes that `value` tells.
Type type_with(const Tensor& input, const Array& value) {
  Type type = type_of(input);
  const Dims given(value.shape());
  const int first = type.shape.rank() - given.rank();
  bool fits = first >= 0;
  for (int axis = first; fits && axis < type.shape.rank(); ++axis) {
    Index& size = type.shape[axis];
    if (size == unknown_size && given[axis - first] != 1) size = given[axis - first];
    fits = given[axis - first] == 1 || given[axis - first] == size;
  }
  require(fits, "a value of shape {} does not fit shape {}{}", given, dims_of(input),
          has_rows(input) ? "; give one row, which stands for all" : "");
  check_exact(value.data(), value.dtype(), type.dtype, value.size());
  return type;
}

TensorSet inputs_behind(const Tensors& results) {
  TensorSet inputs;
  for (const Node* node : sorted_nodes(Function{{}, results})) {
    if (node->is(placeholder_op)) inputs.insert(node->output());
  }
  return inputs;
}

// Keras calls its layers only on what comes from an input.
Tensors without_constant_arguments(const Function& graph) {
  const auto has_an_axis = [](const Tensor& x) { return dims_of(x).rank() > 0; };
  const auto source = std::ranges::find_if(graph.parameters, has_an_axis);
  if (source == graph.parameters.end()) return graph.results;
  return replay(graph, graph.parameters, [&](const Node& node, Tensors inputs) {
    const LayerCall* call = layer_call(node);
    if (call == nullptr || !is_stock(node)) return clone_node(node, std::move(inputs));
    for (Tensor& x : std::span(inputs).first(call->inputs.values())) {
      if (node_of(x).known && layer_call(node_of(x)) == nullptr) x = derived_from(*source, x);
    }
    return clone_node(node, std::move(inputs));
  });
}

class Specializer {
 public:
  Specializer(const ModelGraph& graph, const std::map<std::string, Array>& values)
      : graph_(graph), arguments_(graph.function.parameters) {
    for (const auto& entry : values) {
      const std::size_t i = position_among("input", entry.first, graph.input_names);
      in_context(fmt::format("input \"{}\"", entry.first), [&] { fix(i, entry.second); });
    }
  }

  // Its parameters are the inputs that remain, and its results have their masks.
  Function run() const {
    Tensors results = pruned(graph_.function, arguments_, values_);
    results = replay({arguments_, results}, filled_arguments(inputs_behind(results)));
    const TensorSet used = inputs_behind(results);
    Function function{arguments_, results};
    std::erase_if(function.parameters, [&](const Tensor& x) { return !used.contains(x); });
    function.results = graph_.layout.restore(without_constant_arguments(function));
    for (std::size_t i = 0; i < function.results.size(); ++i)
      function.results[i] = named_as_before(function.results[i], i);
    return function;
  }

 private:
  // A placeholder stands for the value until it is clear which input can give it rows.
  void fix(std::size_t i, const Array& value) {
    const Type type = type_with(arguments_[i], value);
    arguments_[i] = make_placeholder(type);
    values_.set(arguments_[i], value.astype(type.dtype).copy());
  }

  // Any input with rows will do, but one that is not `used` would have to stay for this alone.
  Tensor source_of_rows(const TensorSet& used) const {
    Tensor best;
    for (const Tensor& x : arguments_) {
      if (values_.find(x) != nullptr || !has_rows(x)) continue;
      if (used.contains(x)) return x;
      if (!best.defined()) best = x;
    }
    return best.defined() ? best : ops::as_rows(ops::zeros({1}));
  }

  Tensors filled_arguments(const TensorSet& used) const {
    Tensors arguments = arguments_;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const Tensor& x = arguments_[i];
      if (values_.find(x) == nullptr || !used.contains(x)) continue;
      require(can_be_filled(type_of(x)),
              "input \"{}\" has shape {} and is still read, so its value must give the free sizes",
              graph_.input_names[i], dims_of(x));
      arguments[i] = filled(type_of(x), *values_.find(x), source_of_rows(used));
    }
    return arguments;
  }

  // Targets and results are found by the names of the outputs, which are those of layers.
  Tensor named_as_before(Tensor y, std::size_t i) const {
    if (is_all_true(mask_of(y))) y = with_mask(y, {});
    const LayerCall* before = layer_call(node_of(graph_.function.results[i]));
    const LayerCall* now = layer_call(node_of(y));
    if (before == nullptr || (now != nullptr && now->layer.name() == before->layer.name()))
      return y;
    return layers::Identity({.name = graph_.output_names[i]})(y);
  }

  const ModelGraph& graph_;
  Tensors arguments_;
  FixedValues values_;
};

}  // namespace
}  // namespace detail

using namespace detail;

Model Model::specialize(const std::map<std::string, Array>& values) const {
  const Function function = in_context(fmt::format("cannot specialize \"{}\"", name()), [&] {
    return Specializer(impl_of(*this).graph(), values).run();
  });
  const Model model(function.parameters, function.results, {.name = name()});
  state_of(model).trainable = trainable();
  model.metadata() = metadata();
  return model;
}

}  // namespace switchyard
