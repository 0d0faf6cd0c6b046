#include "autodiff/autodiff.hpp"
#include "graph/leaves.hpp"
#include "graph/switch.hpp"
#include "passes/passes.hpp"
#include "runtime/options.hpp"

namespace switchyard::detail {
namespace {

struct Inliner {
  bool training;
  Index* random_streams;
  bool in_row_branch = false;

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (node.is(training_op)) return {make_constant(training)};
    if (node.is(in_row_branch_op)) return {make_constant(in_row_branch)};
    if (node.is(switch_op)) return inline_switch(node, inputs);
    if (node.is(call_op)) {
      const auto fixed = static_cast<const CallSite&>(*node.payload).fixed_training();
      return replay(node.bodies[0], inputs,
                    Inliner{fixed.value_or(training), random_streams, in_row_branch});
    }
    if (node.op->has(is_random)) {
      Attributes attributes = node.attributes;
      attributes.ints[2] = (*random_streams)++;
      return apply_multi(*node.op, std::move(inputs), std::move(attributes));
    }
    return clone_node(node, std::move(inputs), *this);
  }

  Tensors inline_switch(const Node& node, const Tensors& inputs) const {
    const bool per_row = SwitchSpec::from(node.attributes).per_row;
    Tensors outputs =
        clone_switch(node, inputs, Inliner{training, random_streams, in_row_branch || per_row});
    const bool may_have_folded = node_of(inputs[0]).known.has_value();
    return may_have_folded ? outputs : activate_after_switch(node_of(outputs[0]));
  }
};

}  // namespace

Tensors inline_calls(const Function& function, const Tensors& arguments, bool training) {
  Index random_streams = 0;
  return replay(function, arguments, Inliner{training, &random_streams});
}

Function optimize(const Function& function) {
  // ops::gradients may ask about any tensor, so none may be folded or fused away.
  if (contains_op(function, gradient_op)) return expand_gradients(function);
  if (!engine_options().passes) return function;
  return fuse_epilogues(sink_into_branches(fold_constants(function)));
}

}  // namespace switchyard::detail
