#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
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

// ops::gradients may name any tensor, so two that differ before inlining must differ after it.
struct Inliner {
  bool training;
  bool in_row_branch;
  Counters* counters;

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (node.is(training_op)) return {make_constant(training)};
    if (node.is(in_row_branch_op)) return {make_constant(in_row_branch)};
    if (node.is(call_op)) return inline_call(node, std::move(inputs));
    if (node.op->bodies != nullptr) return inline_bodies(node, inputs);
    if (node.is(gradient_op)) return clone_node(node, enclose_gradient(inputs));
    if (node.is(add_loss_op))
      return apply_multi(add_loss_op, std::move(inputs), AddedLoss{counters->added_losses++});
    if (!node.op->has(is_random)) return clone_node(node, std::move(inputs), *this);
    RandomSpec spec = node.attributes.as<RandomSpec>();
    spec.stream = counters->random_streams++;
    return apply_multi(*node.op, std::move(inputs), std::move(spec));
  }

  Tensors inline_body(const Function& body, const Tensors& arguments) const {
    Tensors results = replay(body, arguments, *this);
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Tensor& own = body.results[i];
      const auto is_own = [&](const Tensor& parameter) { return parameter.is(own); };
      if (is_global(node_of(own)) || std::ranges::any_of(body.parameters, is_own))
        results[i] = identity(results[i]);
    }
    return results;
  }

  Tensors inline_call(const Node& node, Tensors inputs) const {
    const auto& site = static_cast<const CallSite&>(*node.payload);
    if (node.inputs.size() > 1) {
      TensorMap<int> times_given;
      for (const Tensor& input : node.inputs) ++times_given[input];
      for (std::size_t i = 0; i < site.arguments; ++i) {
        if (times_given[node.inputs[i]] > 1) inputs[i] = identity(inputs[i]);
      }
    }
    return Inliner{site.fixed_training().value_or(training), in_row_branch, counters}.inline_body(
        node.bodies[0], inputs);
  }

  Tensors inline_bodies(const Node& node, const Tensors& inputs) const {
    const BodyRules& rules = *node.op->bodies;
    const Inliner inside{training, in_row_branch || rules.splits_rows(node), counters};
    Tensors outputs = rules.remake(node, inputs, [&](const Body& body, const Tensors& arguments) {
      return inside.inline_body(body, arguments);
    });
    const bool may_have_folded = node_of(inputs[0]).known.has_value();
    return node.is(switch_op) && !may_have_folded ? activate_after_switch(node_of(outputs[0]))
                                                  : outputs;
  }
};

}  // namespace

Function inline_calls(const Function& function, bool training) {
  Counters counters;
  return {function.parameters,
          replay(function, function.parameters, Inliner{training, false, &counters})};
}

}  // namespace switchyard::detail
