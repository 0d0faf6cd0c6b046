#include "editing/pruning.hpp"

#include <set>
#include <switchyard/ops/arrays.hpp>

#include "core/traced.hpp"
#include "files/layout.hpp"
#include "graph/edit.hpp"
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "ops/internal.hpp"
#include "ops/switch/switch.hpp"

namespace switchyard::detail {
namespace {

// Every tensor that is read, at any depth.
TensorSet used_in(const Function& function) {
  TensorSet used(function.results.begin(), function.results.end());
  visit_nested(function, [&](const Node& node) {
    used.insert(node.inputs.begin(), node.inputs.end());
    for (const Body& body : node.bodies) used.insert(body.results.begin(), body.results.end());
  });
  return used;
}

Index count_layers_and_weights(const Function& function) {
  return std::ranges::count_if(sorted_nodes(function), [](const Node* node) {
    return !node->bodies.empty() || node->is(variable_op);
  });
}

// Conditionals, loops and weights keep a layer around them, for their names and flags.
bool needs_a_layer(const Function& body) {
  return std::ranges::any_of(sorted_nodes(body), [](const Node* node) {
    return node->is(variable_op) || (!node->bodies.empty() && layer_call(*node) == nullptr);
  });
}

// Calls a new layer that is what `body` has left of the one in `call`.
Tensors call_remains(const LayerCall& call, const Function& body, const Tensors& inputs) {
  const TensorSet used = used_in(body);
  const Tensors all_parameters = all_handles(call, body.parameters);
  const Tensors all_arguments = all_handles(call, inputs);
  Tensors parameters, arguments;
  for (std::size_t i = 0; i < all_parameters.size(); ++i) {
    if (!used.contains(all_parameters[i]) && !used.contains(mask_of(all_parameters[i]))) continue;
    parameters.push_back(all_parameters[i]);
    arguments.push_back(all_arguments[i]);
  }
  const auto [flat, layout] = MaskLayout::flatten(parameters);
  const LayerState& old = state_of(call.layer);
  const Layer layer(std::make_shared<TracedLayer>(
      layer_as<ModelImpl>(call.layer) != nullptr ? "Lambda" : old.class_name,
      std::vector<Trace>{{{flat, body.results}, layout, call.outputs, flat.size()}},
      LayerOptions{.name = old.name}));
  const Tensors outputs = layer.call(arguments, {.training = call.flags.training});

  LayerState& state = state_of(layer);
  state.trainable = old.trainable;
  state.initializers = old.initializers;
  // A weight that is frozen now must still thaw with its layer.
  const TensorSet kept(state.weights.begin(), state.weights.end());
  for (const Variable& weight : old.learned) {
    if (kept.contains(weight) && !weight.trainable()) state.learned.push_back(weight);
  }
  return MaskLayout::flatten(outputs).first;
}

bool is_recording(const Node& node) {
  const LayerCall* call = layer_call(node);
  return call != nullptr && !makes_own_weights(call->layer) &&
         layer_as<ModelImpl>(call->layer) == nullptr;
}

// The same call, but without masks that hide nothing, which Keras has no way to pass. A recording
// keeps them, since it cannot be called with others.
Tensors copy_call(const Node& node, const LayerCall& call, Tensors inputs) {
  auto [positional, options] = call.unpack(inputs);
  bool drops_a_mask = false;
  for (Tensor& x : positional) {
    if (!is_all_true(mask_of(x))) continue;
    x = with_mask(x, {});
    drops_a_mask = true;
  }
  if (!drops_a_mask || !is_stock(node)) return clone_node(node, std::move(inputs));
  const Tensors values = call.layer.call(positional, options);
  Tensors outputs = values;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const int position = call.outputs.mask_positions[i];
    if (position < 0) continue;
    ops::Extents shape = extents_of(values[i]);
    shape.erase(shape.begin() + node.types[position].shape.rank(), shape.end());
    outputs.push_back(mask_of(values[i]).defined() ? mask_of(values[i])
                                                   : ops::ones(shape, boolean));
  }
  return outputs;
}

class Pruner {
 public:
  Pruner(const Function& graph, FixedValues values)
      : used_(used_in(graph)), values_(std::move(values)) {}

  Tensors operator()(const Node& node, Tensors inputs) {
    if (const LayerCall* call = layer_call(node)) return prune_call(node, *call, inputs);
    if (node.is(switch_op)) return prune_switch(node, std::move(inputs));
    if (const Tensor side = chosen_side(node, inputs); side.defined()) {
      ++cuts_;
      return {side};
    }
    const Tensors outputs = clone_node(node, inputs, std::ref(*this));
    if (node.bodies.empty()) values_.follow(node_of(outputs[0]));
    return as_constants(outputs, inputs);
  }

  int cuts() const { return cuts_; }

 private:
  // What a `where` with a fixed condition gives; otherwise undefined.
  Tensor chosen_side(const Node& node, const Tensors& inputs) const {
    const std::optional<bool> truth =
        node.op->name == "where" ? values_.truth_of(inputs[0]) : std::nullopt;
    if (!truth) return {};
    const Tensor& side = inputs[*truth ? 1 : 2];
    const auto fits = [&](const Tensor& x) { return never_widens(dims_of(x), dims_of(side)); };
    const bool is_whole =
        dims_of(side) == node.types[0].shape && fits(inputs[0]) && fits(inputs[*truth ? 2 : 1]);
    return is_whole ? side : Tensor();
  }

  Tensors prune_switch(const Node& node, Tensors inputs) {
    const SwitchSpec& spec = switch_spec(node);
    const std::vector<int> list = values_.keys_of(inputs[0]);
    std::set<int> keys(list.begin(), list.end());
    const std::shared_ptr<Node> rest = copy_node(node, inputs);
    SwitchSpec kept = spec;
    kept.keys.clear();
    rest->bodies.clear();
    for (std::size_t k = 0; k < spec.keys.size(); ++k) {
      if (!list.empty() && keys.erase(spec.keys[k]) == 0) continue;
      kept.keys.push_back(spec.keys[k]);
      rest->bodies.push_back(node.bodies[k]);
    }
    // The keys that are left have no branch.
    kept.has_default = spec.has_default && (list.empty() || !keys.empty());
    if (kept.has_default) rest->bodies.push_back(node.bodies.back());
    if (rest->bodies.empty()) checking_shapes([&] { spec.refuse(*keys.begin(), -1); });
    rest->attributes = kept;

    const bool is_settled =
        !list.empty() && rest->bodies.size() == 1 && (keys.empty() || spec.has_default);
    if (is_settled || rest->bodies.size() < node.bodies.size()) ++cuts_;
    if (!is_settled) return clone_node(*rest, std::move(inputs), std::ref(*this));
    const Body& body = rest->bodies[0];
    if (!body.fault.empty()) throw ShapeError(body.fault);
    Tensors arguments;
    for (const Link& source : body.sources) arguments.push_back(inputs[source.place]);
    return replay(body, arguments, std::ref(*this));
  }

  // The body of a call, with a constant for each result that nothing reads.
  Function used_part(const Node& node) const {
    Function body = node.bodies[0];
    for (int i = 0; i < std::ssize(body.results); ++i) {
      if (!used_.contains(node.output(i))) body.results[i] = scalar(0, body.results[i].dtype());
    }
    return body;
  }

  Tensors prune_call(const Node& node, const LayerCall& call, const Tensors& inputs) {
    // A built-in layer is saved by its settings, and its ops may have no place in a file.
    const bool can_be_opened = !makes_own_weights(call.layer);
    const Function part = used_part(node);
    const bool has_idle_part =
        can_be_opened && count_layers_and_weights(part) < count_layers_and_weights(node.bodies[0]);
    const auto is_fixed = [&](const Tensor& x) { return values_.find(x) != nullptr; };
    if (!has_idle_part && std::ranges::none_of(inputs, is_fixed))
      return copy_call(node, call, inputs);

    Tensors parameters;
    for (const Tensor& input : inputs) {
      parameters.push_back(placeholder_like(input));
      if (is_fixed(input)) values_.set(parameters.back(), Array(*values_.find(input)));
    }
    const int cuts_before = cuts_;
    const Function body = in_context(describe(call.layer), [&] {
      return trace(parameters, [&] {
        return replay(has_idle_part ? part : node.bodies[0], parameters, std::ref(*this));
      });
    });
    Tensors outputs;
    if (!can_be_opened || (!has_idle_part && cuts_ == cuts_before)) {
      cuts_ = cuts_before;
      outputs = copy_call(node, call, inputs);
    } else {
      ++cuts_;
      outputs = call.flags.training || needs_a_layer(body) ? call_remains(call, body, inputs)
                                                           : replay(body, inputs);
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (is_fixed(body.results[i])) values_.set(outputs[i], Array(*values_.find(body.results[i])));
    }
    return as_constants(outputs, inputs);
  }

  // Puts values in place of the work that gives them.
  Tensors as_constants(Tensors outputs, const Tensors& inputs) {
    // ops::gradients may pass through reals.
    if (std::ranges::any_of(inputs, [](const Tensor& x) { return is_real(x.dtype()); }))
      return outputs;
    for (Tensor& y : outputs) {
      if (values_.find(y) == nullptr || !can_be_filled(type_of(y))) continue;
      const auto rows = std::ranges::find_if(inputs, [&](const Tensor& x) {
        return has_rows(x) && has_rows(y) && dims_of(x)[0] == dims_of(y)[0];
      });
      if (has_rows(y) && rows == inputs.end()) continue;
      const Array value = *values_.find(y);
      y = filled(type_of(y), value, has_rows(y) ? *rows : Tensor());
      values_.set(y, value);
    }
    return outputs;
  }

  TensorSet used_;
  FixedValues values_;
  int cuts_ = 0;  // How often something has been left out.
};

}  // namespace

Tensors pruned(const Function& graph, const Tensors& arguments, FixedValues values) {
  Function current = graph;
  // A cut can leave an output of an earlier layer unread, and with it a part of that layer.
  for (bool is_done = false; !is_done;) {
    Pruner pruner(current, std::exchange(values, {}));
    current = {arguments, replay(current, arguments, std::ref(pruner))};
    is_done = pruner.cuts() == 0;
  }
  return current.results;
}

bool is_stock(const Node& call) { return !is_recording(call) && !bodies_hold(call, is_recording); }

bool is_all_true(const Tensor& mask) {
  if (!mask.defined() || node_of(mask).op->name != "broadcast_to") return false;
  const auto& value = node_of(node_of(mask).inputs[0]).known;
  return value && value->size() == 1 && value->item<bool>();
}

}  // namespace switchyard::detail
