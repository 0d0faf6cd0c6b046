#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
#include "ops/dot_product_attention.hpp"
#include "ops/effects.hpp"
#include "ops/gradients.hpp"
#include "ops/random.hpp"
#include "ops/switch/switch.hpp"
#include "passes/lowering.hpp"

namespace switchyard::detail {
namespace {

struct Counters {
  Index random_streams = 0;
  int added_losses = 0;
};

// The parameters that something which ops::gradients differentiates may be made from.
TensorSet differentiated_parameters(const Function& body) {
  Tensors ys;
  for (const Node* node : sorted_nodes(body)) {
    if (bodies_hold(*node, [](const Node& inner) { return inner.is(gradient_op); }))
      ys.insert(ys.end(), node->inputs.begin(), node->inputs.end());
    if (node->is(gradient_op)) ys.push_back(node->inputs[0]);
  }
  const TensorSet parameters(body.parameters.begin(), body.parameters.end());
  TensorSet reached;
  sorted_nodes(ys, [&](const Tensor& tensor) {
    if (parameters.contains(tensor)) reached.insert(tensor);
    return parameters.contains(tensor);
  });
  return reached;
}

// An argument that is given twice must be told from its twin, if a gradient passes through that.
// Otherwise it stays the tensor that was given, which a gradient may reach from outside the call.
void separate_twins(const Node& call, Tensors& inputs) {
  if (inputs.size() < 2 ||
      TensorSet(call.inputs.begin(), call.inputs.end()).size() == inputs.size()) {
    return;
  }
  const Tensors& parameters = call.bodies[0].parameters;
  const TensorSet differentiated = differentiated_parameters(call.bodies[0]);
  TensorMap<std::size_t> times_differentiated;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    times_differentiated[call.inputs[i]] += differentiated.count(parameters[i]);
  for (std::size_t i = 0; i < static_cast<const CallSite&>(*call.payload).arguments; ++i) {
    if (times_differentiated[call.inputs[i]] > differentiated.count(parameters[i]))
      inputs[i] = identity(inputs[i]);
  }
}

// ops::gradients may name any tensor, so two that differ before inlining must differ after it.
struct Inliner {
  bool training;
  bool keeps_added_losses;
  Enclosure enclosure;
  Counters* counters;

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (node.is(training_op)) return {make_constant(training)};
    if (node.is(in_row_branch_op)) return {make_constant(enclosure.split_rows.has_value())};
    if (node.is(call_op)) return inline_call(node, std::move(inputs));
    if (node.op->bodies != nullptr) return inline_bodies(node, inputs);
    if (node.is(gradient_op)) return enclose_gradient(inputs, enclosure);
    if (node.is(dot_product_attention_op)) return {as_fused_attention(node, inputs)};
    if (node.is(add_loss_op) && !keeps_added_losses) return {identity(inputs[0])};
    if (node.is(add_loss_op)) {
      return apply_multi(add_loss_op, std::move(inputs),
                         AddedLoss{counters->added_losses++, node.attributes.as<AddedLoss>().name});
    }
    if (!node.op->has(is_random)) return clone_node(node, std::move(inputs), *this);
    RandomSpec spec = node.attributes.as<RandomSpec>();
    if (!spec.keeps_stream) spec.stream = counters->random_streams++;
    return apply_multi(*node.op, std::move(inputs), std::move(spec));
  }

  Tensors inline_body(const Function& body, const Tensors& arguments) const {
    Tensors results = replay(body, arguments, *this);
    TensorMap<int> appearances;
    for (const Tensor& own : body.results) ++appearances[own];
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& own = body.results[i];
      const auto is_own = [&](const Tensor& parameter) { return parameter.is(own); };
      if (is_global(node_of(own)) || appearances[own] > 1 ||
          std::ranges::any_of(body.parameters, is_own)) {
        results[i] = identity(results[i]);
      }
    }
    return results;
  }

  Tensors inline_call(const Node& node, Tensors inputs) const {
    const auto& site = static_cast<const CallSite&>(*node.payload);
    separate_twins(node, inputs);
    Inliner inside = *this;
    inside.training = site.fixed_training().value_or(training);
    return inside.inline_body(node.bodies[0], inputs);
  }

  Tensors inline_bodies(const Node& node, const Tensors& inputs) const {
    const BodyRules& rules = *node.op->bodies;
    Inliner inside = *this;
    if (rules.splits_rows(node)) inside.enclosure.split_rows = dims_of(inputs[0])[0];
    Tensors outputs = rules.remake(node, inputs, [&](const Body& body, const Tensors& arguments) {
      if (rules.repeats) inside.enclosure.loop_trace = node_of(arguments[0]).trace;
      return inside.inline_body(body, arguments);
    });
    const bool may_have_folded = node_of(inputs[0]).known != nullptr;
    return node.is(switch_op) && !may_have_folded ? activate_after_switch(node_of(outputs[0]))
                                                  : outputs;
  }
};

}  // namespace

Function inline_calls(const Function& function, bool training, bool keeps_added_losses) {
  Counters counters;
  return {function.parameters, replay(function, function.parameters,
                                      Inliner{training, keeps_added_losses, {}, &counters})};
}

}  // namespace switchyard::detail
