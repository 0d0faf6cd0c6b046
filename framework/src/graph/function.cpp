#include "graph/function.hpp"

#include <memory_resource>

#include "graph/leaves.hpp"
#include "graph/switch.hpp"

namespace switchyard::detail {

const OpDef call_op{.name = "call", .min_inputs = 0, .max_inputs = any_count};

Nodes sorted_nodes(const Tensors& results, const std::function<bool(const Tensor&)>& is_boundary) {
  Nodes order;
  // Entries side by side stay in the cache, and do not fragment the heap between the nodes.
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<const Node*> seen(&memory);
  std::vector<std::pair<const Node*, std::size_t>> path;
  const auto enter = [&](const Tensor& tensor) {
    const Node* node = &node_of(tensor);
    if (!is_boundary(tensor) && seen.insert(node).second) path.emplace_back(node, 0);
  };
  for (const Tensor& result : results) {
    enter(result);
    while (!path.empty()) {
      auto& [node, next] = path.back();
      if (next < node->inputs.size()) {
        enter(node->inputs[next++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

Nodes sorted_nodes(const Function& function) {
  const TensorSet boundary(function.parameters.begin(), function.parameters.end());
  return sorted_nodes(function.results, [&](const Tensor& t) { return boundary.contains(t); });
}

void visit_nested(const Function& function, const std::function<void(const Node&)>& visit) {
  for (const Node* node : sorted_nodes(function)) {
    // The bodies of a gradient reach into their forward branches, which are visited anyway.
    if (!node->is(switch_gradient_op)) {
      for (const Function& body : node->bodies) visit_nested(body, visit);
    }
    visit(*node);
  }
}

bool contains_op(const Function& function, const OpDef& op) {
  bool found = false;
  visit_nested(function, [&](const Node& node) { found = found || node.is(op); });
  return found;
}

Function trace(Tensors parameters, const std::function<Tensors()>& build) {
  const std::uint64_t first_id = next_node_id();
  Function function{std::move(parameters), build()};
  TensorSet boundary(function.parameters.begin(), function.parameters.end());
  sorted_nodes(function.results, [&](const Tensor& tensor) {
    const Node& node = node_of(tensor);
    if (is_global(node)) return true;
    // An Input made inside belongs to the enclosing model all the same.
    if (node.id >= first_id && !node.is(placeholder_op)) return false;
    if (boundary.insert(tensor).second) function.parameters.push_back(with_mask(tensor, {}));
    return true;
  });
  return function;
}

Tensors replay(const Function& function, const Tensors& arguments, const Rewrite& rewrite) {
  const Nodes nodes = sorted_nodes(function);
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<Tensor, Tensor, TensorIdentity, TensorIdentity> copies(nodes.size(),
                                                                                 &memory);
  for (std::size_t i = 0; i < arguments.size(); ++i) copies[function.parameters[i]] = arguments[i];
  const auto copies_of = [&](const Tensors& tensors) {
    Tensors result;
    result.reserve(tensors.size());
    for (const Tensor& tensor : tensors) result.push_back(copies.at(tensor));
    return result;
  };
  for (const Node* node : nodes) {
    const OriginScope scope(node->origin);
    const Tensors outputs = rewrite(*node, copies_of(node->inputs));
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      copies.emplace(node->output(static_cast<int>(i)), outputs[i]);
    }
  }
  return copies_of(function.results);
}

Tensors replay(const Function& function, const Tensors& arguments) {
  return replay(function, arguments, [](const Node& node, Tensors inputs) {
    return clone_node(node, std::move(inputs));
  });
}

Tensors clone_node(const Node& node, Tensors inputs, const Rewrite& rewrite) {
  if (is_global(node)) return node.outputs();
  if (node.is(switch_op)) return clone_switch(node, inputs, rewrite);
  if (node.is(call_op)) {
    Tensors parameters;
    for (const Tensor& input : inputs) parameters.push_back(placeholder_like(input));
    Function body = trace(parameters, [&] { return replay(node.bodies[0], parameters, rewrite); });
    return make_call(std::move(body), std::move(inputs), node.payload);
  }
  return apply_multi(*node.op, std::move(inputs), node.attributes, node.payload);
}

Tensors clone_node(const Node& node, Tensors inputs) {
  return clone_node(node, std::move(inputs), [](const Node& inner, Tensors given) {
    return clone_node(inner, std::move(given));
  });
}

Tensors make_call(Function body, Tensors arguments, std::shared_ptr<Payload> site) {
  arguments.insert(arguments.end(), body.parameters.begin() + std::ssize(arguments),
                   body.parameters.end());
  const auto node = new_node(call_op, std::move(arguments));
  for (const Tensor& result : body.results) node->types.push_back(type_of(result));
  if (body.results.size() == 1) node->known = node_of(body.results[0]).known;
  node->bodies.push_back(std::move(body));
  node->payload = std::move(site);
  return node->outputs();
}

}  // namespace switchyard::detail
