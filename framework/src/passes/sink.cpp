#include "graph/leaves.hpp"
#include "graph/switch.hpp"
#include "passes/passes.hpp"

namespace switchyard::detail {
namespace {

// Where a node runs: in one branch of a switch of the function, or (null) in the function itself.
using Home = std::pair<const Node*, std::size_t>;

bool is_movable(const Node& node) {
  bool movable = !is_global(node) && !node.op->has(is_pinned);
  for (const Function& body : node.bodies) {
    visit_nested(body, [&](const Node& inner) { movable &= !inner.op->has(is_pinned); });
  }
  return movable;
}

// Whether running `node` on some of the rows of `index` gives those rows of its result.
bool keeps_rows_apart(const Node& node, const Dims& index) {
  const auto has_rows_first = [&](const Dims& shape) {
    return shape.rank() > 0 && shape[0] == index[0] &&
           std::none_of(shape.begin() + 1, shape.end(), is_rows);
  };
  const auto is_plain = [&](const Tensor& input) {
    return has_rows_first(dims_of(input)) || dims_of(input).known();
  };
  return node.op->row_wise != nullptr && std::ranges::all_of(node.inputs, is_plain) &&
         std::ranges::all_of(node.types, has_rows_first, &Type::shape) && node.op->row_wise(node);
}

class Sinker {
 public:
  explicit Sinker(const Function& function) : function_(function), nodes_(sorted_nodes(function)) {
    for (const Tensor& result : function.results) note_use(result, {});
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) settle(**it);
  }

  Tensors copy_onto(const Tensors& arguments) {
    for (std::size_t i = 0; i < arguments.size(); ++i)
      copies_[function_.parameters[i]] = arguments[i];
    for (const Node* node : nodes_) {
      if (homes_[node] != Home{}) continue;
      const OriginScope scope(node->origin);
      if (node->is(switch_op)) {
        record(*node, copy_switch(*node));
      } else {
        record(*node, clone_node(*node, copies_of(node->inputs)));
      }
    }
    return copies_of(function_.results);
  }

 private:
  void note_use(const Tensor& tensor, const Home& home) {
    const auto [place, is_first] = homes_.emplace(&node_of(tensor), home);
    if (!is_first && place->second != home) place->second = {};
  }

  void settle(const Node& node) {
    Home& home = homes_[&node];
    if (const Node* target = home.first) {
      const Dims& index = dims_of(target->inputs[0]);
      if (!is_movable(node) || (chooses_per_row(index) && !keeps_rows_apart(node, index)))
        home = {};
    }
    if (home != Home{} || !node.is(switch_op)) {
      for (const Tensor& input : node.inputs) note_use(input, home);
      return;
    }
    note_use(node.inputs[0], {});
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      for (const Tensor& captured : node.bodies[k].parameters) note_use(captured, {&node, k});
    }
  }

  Tensors copy_switch(const Node& node) {
    return remake_switch(node, copies_.at(node.inputs[0]), [&](std::size_t k) {
      // The branch, widened to all the work that is its alone; then the same again inside it.
      Function widened{{}, node.bodies[k].results};
      TensorSet seen;
      sorted_nodes(widened.results, [&](const Tensor& tensor) {
        if (!copies_.contains(tensor) || is_global(node_of(tensor))) return false;
        if (seen.insert(tensor).second) widened.parameters.push_back(tensor);
        return true;
      });
      return Sinker(widened).copy_onto(copies_of(widened.parameters));
    });
  }

  Tensors copies_of(const Tensors& tensors) const {
    Tensors result;
    for (const Tensor& tensor : tensors) result.push_back(copies_.at(tensor));
    return result;
  }

  void record(const Node& node, const Tensors& outputs) {
    for (int i = 0; i < std::ssize(outputs); ++i) copies_.emplace(node.output(i), outputs[i]);
  }

  const Function& function_;
  Nodes nodes_;
  std::unordered_map<const Node*, Home> homes_;
  TensorMap<Tensor> copies_;
};

}  // namespace

Function sink_into_branches(const Function& function) {
  if (!contains_op(function, switch_op)) return function;
  return {function.parameters, Sinker(function).copy_onto(function.parameters)};
}

}  // namespace switchyard::detail
