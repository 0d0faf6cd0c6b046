#include "base/fresh_copy.hpp"

#include "catalog/catalog.hpp"
#include "core/traced.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

class Copier {
 public:
  explicit Copier(const Node& call) {
    const auto note = [&](const Node& node) {
      if (const LayerCall* inner = layer_call(node))
        calls_[&state_of(inner->layer)].push_back(&node);
    };
    note(call);
    visit_nested(call.bodies[0], note);
  }

  Layer copy(const Layer& layer) {
    const LayerState& state = state_of(layer);
    if (const auto found = copies_.find(&state); found != copies_.end()) return found->second;
    return copies_[&state] = is_registered(layer) ? by_settings(layer) : by_calls(state);
  }

 private:
  Layer by_settings(const Layer& layer) {
    std::map<std::string, Layer> inner;
    const Config config = write_builtin(layer, [&](const Layer& part) {
      return Config(inner.emplace(std::to_string(inner.size()), part).first->first);
    });
    Layer made =
        read_builtin(config, [&](const Config& key) { return copy(inner.at(key.text())); });
    state_of(made).adapters = state_of(layer).adapters;
    state_of(made).lacking_settings = state_of(layer).lacking_settings;
    for (const LayerState::Child& child : state_of(layer).children) {
      if (child.slot == "activation") state_of(made).add_child(copy(child.layer), child.slot);
    }
    // Its weights must exist before another layer reads them.
    if (const Nodes& calls = calls_[&state_of(layer)]; !calls.empty()) {
      const auto [inputs, options] = layer_call(*calls[0])->unpack(calls[0]->bodies[0].parameters);
      (void)made.call(inputs, options);
    }
    const std::vector<Variable> old = layer.weights(), fresh = made.weights();
    for (std::size_t i = 0; i < fresh.size(); ++i) {
      weight_of(fresh[i]).is_sparse = weight_of(old.at(i)).is_sparse;
      variables_.emplace(old[i], fresh[i]);
    }
    return made;
  }

  Layer by_calls(const LayerState& old) {
    std::vector<Layer> children;
    for (const LayerState::Child& child : old.children) children.push_back(copy(child.layer));
    for (const auto& [weight, initializer] : old.initializers)
      copy(weight, initializer(dims_of(weight).to_shape(), weight.dtype()));
    std::vector<Trace> traces = traces_of_calls(calls_[&old]);
    for (Trace& recorded : traces) {
      recorded.arguments = recorded.body.parameters.size();
      recorded.body.results =
          replay(recorded.body, recorded.body.parameters, std::bind_front(&Copier::rewrite, this));
    }
    Layer made(std::make_shared<TracedLayer>("Lambda", std::move(traces),
                                             LayerOptions{old.trainable, old.name}));
    LayerState& state = state_of(made);
    for (const Layer& child : children) state.add_child(child);
    for (const Variable& weight : old.weights) state.weights.push_back(copy(weight));
    for (const Variable& weight : old.learned) state.learned.push_back(copy(weight));
    for (const auto& [weight, initializer] : old.initializers)
      state.initializers.emplace_back(copy(weight), initializer);
    return made;
  }

  Variable copy(const Tensor& variable, const std::optional<Array>& values = {}) {
    Variable& made = variables_[variable];
    if (made.defined()) return made;
    const Weight& old = weight_of(variable);
    made = Variable(values.value_or(old.value), {old.trainable, old.name});
    Weight& weight = weight_of(made);
    set_regularizer(weight, made.rank(), regularizer_of(old));
    weight.constraint = old.constraint;
    return made;
  }

  Tensors rewrite(const Node& node, Tensors inputs) {
    if (node.is(variable_op)) return {copy(node.output())};
    const LayerCall* call = layer_call(node);
    if (call == nullptr)
      return clone_node(node, std::move(inputs), std::bind_front(&Copier::rewrite, this));
    auto [positional, options] = call->unpack(inputs);
    if (!is_registered(call->layer)) {
      positional = all_handles(*call, inputs);
      options = {.training = options.training};
    }
    return MaskLayout::flatten(copy(call->layer).call(positional, options)).first;
  }

  std::unordered_map<const LayerState*, Nodes> calls_;
  std::unordered_map<const LayerState*, Layer> copies_;
  TensorMap<Variable> variables_;
};

}  // namespace

Layer fresh_copy(const Node& call) {
  const LayerCall& site = *layer_call(call);
  require(call.inputs.size() == site.arguments,
          "{} cannot be copied, since it uses tensors that are not among its inputs",
          describe(site.layer));
  return Copier(call).copy(site.layer);
}

}  // namespace switchyard::detail
