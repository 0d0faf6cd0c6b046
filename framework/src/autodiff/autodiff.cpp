#include "autodiff/autodiff.hpp"

#include <switchyard/ops.hpp>

#include "autodiff/presence.hpp"
#include "graph/effects.hpp"
#include "graph/leaves.hpp"
#include "graph/switch.hpp"

namespace switchyard::detail {
namespace {

// One backward sweep over one function.
class Sweep {
 public:
  // `wanted` holds the tensors to differentiate for. A sweep over a branch inherits its variables,
  // and its captures that depend on them, through `outer`.
  Sweep(const Function& function, const TensorSet& wanted, AddedLosses losses, const Sweep* outer)
      : nodes_(sorted_nodes(function)), wanted_(wanted), losses_(losses) {
    if (outer == nullptr) {
      active_ = wanted;
    } else {
      for (const Tensor& captured : function.parameters) {
        if (outer->active_.contains(captured)) active_.insert(captured);
      }
    }
    for (const Node* node : nodes_) {
      if (!depends_on_wanted(*node)) continue;
      for (const Tensor& output : node->outputs()) {
        if (is_real(output.dtype())) active_.insert(output);
      }
    }
  }

  void add(const Tensor& tensor, const Tensor& gradient) {
    if (gradient.defined() && is_active(tensor)) terms_[tensor].push_back(gradient);
  }

  Tensor total(const Tensor& tensor) {
    const auto found = terms_.find(tensor);
    if (found == terms_.end()) return {};
    found->second = {add_present(std::move(found->second))};
    return found->second[0];
  }

  void run() {
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) {
      const Node& node = **it;
      const OriginScope scope(node.origin);
      Tensors gradients;
      for (const Tensor& output : node.outputs()) gradients.push_back(total(output));
      if (node.is(add_loss_op) && losses_ == AddedLosses::included) seed_loss(node);
      if (node.is(switch_op)) {
        through_switch(node, gradients);
      } else if (std::ranges::any_of(gradients, &Tensor::defined)) {
        through_op(node, std::move(gradients));
      }
    }
  }

 private:
  // A variable may be used only in branches deep inside, which this sweep never visits.
  bool is_active(const Tensor& tensor) const {
    return active_.contains(tensor) || (is_global(node_of(tensor)) && wanted_.contains(tensor));
  }

  // The variables and constants in a branch that gradients are wanted for.
  Tensors wanted_globals(const Function& body) const {
    Tensors globals;
    TensorSet seen;
    visit_nested(body, [&](const Node& node) {
      if (is_global(node) && wanted_.contains(node.output()) && seen.insert(node.output()).second)
        globals.push_back(node.output());
    });
    return globals;
  }

  bool depends_on_wanted(const Node& node) const {
    if (std::ranges::any_of(node.inputs, [&](const Tensor& x) { return is_active(x); }))
      return true;
    return node.is(switch_op) && std::ranges::any_of(node.bodies, [&](const Function& body) {
             return !wanted_globals(body).empty();
           });
  }

  // The carrier's own gradient cannot tell whether the loss counts: an argmax uses it and gives
  // none.
  void seed_loss(const Node& node) {
    const Tensor& loss = node.inputs[1];
    add(loss, one_if_used(node.output(), loss.dtype()));
  }

  void through_op(const Node& node, Tensors gradients) {
    std::vector<bool> needed;
    for (const Tensor& input : node.inputs) needed.push_back(is_active(input));
    if (std::ranges::find(needed, true) == needed.end()) return;
    require(node.op->gradient != nullptr, "{} cannot be differentiated again", node.op->name);

    // A rule needs all of its gradients once any is present.
    Tensors given;
    std::ranges::copy_if(gradients, std::back_inserter(given), &Tensor::defined);
    const Tensors outputs = node.outputs();
    for (std::size_t i = 0; given.size() > 1 && i < outputs.size(); ++i) {
      if (gradients[i].defined()) gradients[i] = or_zeros(gradients[i], outputs[i], given);
    }
    const Tensors results = in_context(fmt::format("the gradient of {}", node.op->name), [&] {
      return node.op->gradient({node.inputs, outputs, gradients, needed, node.attributes});
    });
    for (std::size_t i = 0; i < results.size(); ++i) add(node.inputs[i], results[i]);
  }

  void through_switch(const Node& node, const Tensors& gradients) {
    const bool per_row = SwitchSpec::from(node.attributes).per_row;
    Tensors inputs{node.output(0)};
    std::ranges::copy_if(gradients, std::back_inserter(inputs), &Tensor::defined);
    if (inputs.size() == 1 && losses_ == AddedLosses::ignored) return;

    auto routes = std::make_shared<GradientRoutes>();
    std::vector<Function> bodies;
    Tensors targets;
    TensorMap<int> output_for;
    for (const Function& forward : node.bodies) {
      Function& body = bodies.emplace_back();
      std::vector<int>& reads = routes->inputs.emplace_back();
      std::vector<int>& writes = routes->outputs.emplace_back();
      Sweep sweep(forward, wanted_, losses_, this);
      for (std::size_t i = 0; i < forward.results.size(); ++i) {
        if (!gradients[i].defined()) continue;
        body.parameters.push_back(make_placeholder(type_of(forward.results[i])));
        reads.push_back(static_cast<int>(body.parameters.size()));
        sweep.add(forward.results[i], body.parameters.back());
      }
      sweep.run();
      Tensors sources = wanted_globals(forward);
      sources.insert(sources.end(), forward.parameters.begin(), forward.parameters.end());
      for (const Tensor& source : sources) {
        const Tensor gradient = sweep.total(source);
        if (!gradient.defined()) continue;
        const auto [place, is_new] = output_for.emplace(source, static_cast<int>(targets.size()));
        if (is_new) targets.push_back(source);
        body.results.push_back(gradient);
        writes.push_back(place->second);
      }
    }
    if (targets.empty()) return;

    const auto backward = new_node(switch_gradient_op, std::move(inputs));
    for (const Tensor& target : targets) {
      backward->types.push_back(type_of(target));
      routes->has_rows.push_back(per_row && is_gathered(dims_of(target), dims_of(node.inputs[0])));
    }
    backward->bodies = std::move(bodies);
    backward->payload = std::move(routes);
    for (const auto& [target, output] : output_for) add(target, backward->output(output));
  }

  Nodes nodes_;
  const TensorSet& wanted_;
  AddedLosses losses_;
  TensorSet active_;
  TensorMap<Tensors> terms_;
};

}  // namespace

Tensors differentiate(const Tensor& y, const Tensors& xs, AddedLosses losses, Tensors others) {
  const TensorSet wanted(xs.begin(), xs.end());
  others.push_back(y);
  Sweep sweep({{}, others}, wanted, losses, nullptr);
  sweep.add(y, ops::ones_like(y));
  sweep.run();
  Tensors gradients;
  for (const Tensor& x : xs) gradients.push_back(sweep.total(x));
  return gradients;
}

}  // namespace switchyard::detail
