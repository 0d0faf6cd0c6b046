#include "graph/function.hpp"

#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"

namespace switchyard::detail {
namespace {

Tensors remake_call(const Node& node, const Tensors& inputs, const BodyBuilder& build) {
  Tensors parameters;
  for (const Tensor& input : inputs) parameters.push_back(placeholder_like(input));
  Function body = trace(parameters, [&] { return build(node.bodies[0], parameters); });
  return make_call(std::move(body), inputs, node.payload);
}

constexpr BodyRules call_rules{.remake = remake_call};

}  // namespace

constinit const OpDef call_op{.name = "call",
                              .min_inputs = 0,
                              .max_inputs = any_count,
                              .row_wise = never_row_wise,
                              .bodies = &call_rules};

Function trace(Tensors parameters, const std::function<Tensors()>& build) {
  const TraceScope scope;
  Function function{std::move(parameters), build()};
  TensorSet boundary(function.parameters.begin(), function.parameters.end());
  sorted_nodes(function.results, [&](const Tensor& tensor) {
    const Node& node = node_of(tensor);
    if (is_global(node)) return true;
    // An Input made inside belongs to the enclosing model all the same.
    if (TraceScope::holds(node) && !node.is(placeholder_op)) return false;
    if (boundary.insert(tensor).second) function.parameters.push_back(with_mask(tensor, {}));
    return true;
  });
  return function;
}

Tensors replay(const Function& function, const Tensors& arguments, const Rewrite& rewrite) {
  const Ordering ordering(function);
  Tensors copies = arguments;
  copies.resize(ordering.tensor_count());
  for (std::size_t i = 0; i < ordering.size(); ++i) {
    const Node& node = *ordering.nodes()[i];
    const OriginScope scope(node);
    Tensors outputs = rewrite(node, pick(copies, ordering.inputs(i)));
    std::copy_n(std::make_move_iterator(outputs.begin()),
                std::min(outputs.size(), node.types.size()),
                copies.begin() + ordering.first_output(i));
  }
  return pick(copies, ordering.results());
}

Tensors replay(const Function& function, const Tensors& arguments) {
  return replay(function, arguments, [](const Node& node, Tensors inputs) {
    return clone_node(node, std::move(inputs));
  });
}

Tensors clone_node(const Node& node, Tensors inputs, const Rewrite& rewrite) {
  if (is_global(node)) return node.outputs();
  if (node.op->bodies == nullptr) return apply_multi(*node.op, std::move(inputs), node.attributes);
  return node.op->bodies->remake(node, inputs, [&](const Body& body, const Tensors& arguments) {
    return replay(body, arguments, rewrite);
  });
}

Tensors clone_node(const Node& node, Tensors inputs) {
  return clone_node(node, std::move(inputs), [](const Node& inner, Tensors given) {
    return clone_node(inner, std::move(given));
  });
}

int BodyInputs::place_of(const Tensor& tensor) {
  const int place = places_.find(&node_of(tensor), output_of(tensor));
  if (place != TensorNumbers::none) return place;
  places_.add(&node_of(tensor), output_of(tensor), static_cast<int>(list_.size()));
  list_.push_back(tensor);
  return static_cast<int>(list_.size()) - 1;
}

Tensors make_call(Function body, Tensors arguments, std::shared_ptr<Payload> site) {
  arguments.insert(arguments.end(), body.parameters.begin() + std::ssize(arguments),
                   body.parameters.end());
  const auto node = new_node(call_op, std::move(arguments));
  for (const Tensor& result : body.results) node->types.push_back(type_of(result));
  if (body.results.size() == 1) node->known = node_of(body.results[0]).known;
  node->bodies.push_back({std::move(body)});
  node->payload = std::move(site);
  return node->outputs();
}

}  // namespace switchyard::detail
