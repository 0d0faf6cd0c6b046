#include "base/call.hpp"

#include <span>
#include <switchyard/ops.hpp>

#include "base/builtin.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/internal.hpp"

namespace switchyard {
namespace detail {
namespace {

constexpr std::array<std::pair<const char*, Tensor CallOptions::*>, 5> single_keywords{
    {{"mask", &CallOptions::mask},
     {"query_mask", &CallOptions::query_mask},
     {"value_mask", &CallOptions::value_mask},
     {"key_mask", &CallOptions::key_mask},
     {"attention_mask", &CallOptions::attention_mask}}};

void build_once(LayerImpl& impl, const Tensors& inputs) {
  LayerState& state = LayerAccess::state(impl);
  if (state.built) return;
  std::vector<Shape> shapes;
  for (const Tensor& input : inputs) shapes.push_back(dims_of(input).to_shape());
  const auto weights = state.weights;
  const auto learned = state.learned;
  try {
    impl.build(shapes);
  } catch (...) {
    state.weights = weights;
    state.learned = learned;
    throw;
  }
  // A user's layer may keep any size that it saw; ours check their inputs in ops.
  if (dynamic_cast<BuiltinLayer*>(&impl) == nullptr) ++static_reads().sizes;
  state.built = true;
}

// Keras divides by the batch size.
Tensor activity_penalty(const Regularizer& regularizer, const Tensor& y) {
  const Tensor sum = penalty_on(y, regularizer);
  return dims_of(y).rank() == 0 ? sum : sum / dim(y, 0);
}

Tensors run_through(std::span<const CallAdapter> adapters, const Layer& layer,
                    const Tensors& inputs, const CallOptions& options) {
  LayerImpl& impl = LayerAccess::impl(layer);
  LayerState& state = LayerAccess::state(impl);
  if (!adapters.empty()) {
    require(!inputs.empty(), "is called without inputs");
    Tensors outputs = adapters[0](layer, inputs, options, [&](const Tensors& adapted) {
      return run_through(adapters.subspan(1), layer, adapted, options);
    });
    state.built = true;
    return outputs;
  }
  auto* builtin = dynamic_cast<BuiltinLayer*>(&impl);
  require(builtin == nullptr || std::ranges::none_of(inputs, is_text_placeholder) ||
              builtin->takes_texts(),
          "takes numbers, not texts; StringLookup and TextVectorization make them");
  build_once(impl, inputs);
  if (builtin == nullptr) refuse_keywords(options);
  state.added_losses.clear();
  Tensors outputs = builtin != nullptr ? builtin->call_with(inputs, options) : impl.call(inputs);
  require(!outputs.empty(), "returned no tensor");
  if (builtin != nullptr && builtin->keeps_mask())
    outputs[0] = with_mask(outputs[0], mask_of(inputs[0]));
  return outputs;
}

Tensors run_layer(const Layer& layer, Tensors inputs, const CallOptions& options) {
  LayerState& state = state_of(layer);
  if (options.mask.defined() && !inputs.empty())
    inputs[0] = with_mask(inputs[0], cast_to(options.mask, boolean));
  Tensors outputs = run_through(state.adapters, layer, inputs, options);
  for (Tensor& output : outputs) {
    if (state.penalizes_activity())
      output = with_loss(output, activity_penalty(state.activity_regularizer, output));
  }
  for (const Tensor& loss : std::exchange(state.added_losses, {}))
    outputs[0] = with_loss(outputs[0], loss);
  return outputs;
}

Tensors trace_call(const Layer& layer, const Tensors& inputs, const CallOptions& options) {
  auto call = std::make_shared<LayerCall>();
  call->layer = layer;
  call->flags = {.training = options.training,
                 .return_attention_scores = options.return_attention_scores,
                 .use_causal_mask = options.use_causal_mask};
  Tensors handles = inputs;
  for (const auto& [keyword, tensor] : keyword_tensors(options)) {
    call->keywords.push_back(keyword);
    handles.push_back(tensor);
  }
  Tensors arguments;
  std::tie(arguments, call->inputs) = MaskLayout::flatten(handles);
  call->arguments = arguments.size();
  Tensors parameters;
  for (const Tensor& argument : arguments) parameters.push_back(placeholder_like(argument));

  Function body = trace(parameters, [&] {
    const OriginScope scope(std::make_shared<const std::string>(layer.name()));
    const auto [own_inputs, own_options] = call->unpack(parameters);
    Tensors results;
    std::tie(results, call->outputs) =
        MaskLayout::flatten(run_layer(layer, own_inputs, own_options));
    return results;
  });
  track_uses(state_of(layer), body);
  return call->outputs.restore(make_call(std::move(body), std::move(arguments), call));
}

}  // namespace

std::pair<Tensors, MaskLayout> MaskLayout::flatten(const Tensors& handles) {
  Tensors flat;
  MaskLayout layout;
  for (const Tensor& handle : handles) flat.push_back(with_mask(handle, {}));
  for (const Tensor& handle : handles) {
    const Tensor mask = mask_of(handle);
    layout.mask_positions.push_back(mask.defined() ? static_cast<int>(flat.size()) : -1);
    if (mask.defined()) flat.push_back(mask);
  }
  return {flat, layout};
}

Tensors MaskLayout::restore(const Tensors& flat) const {
  Tensors handles;
  for (const int position : mask_positions) {
    const Tensor& value = flat[handles.size()];
    handles.push_back(position < 0 ? value : with_mask(value, flat[position]));
  }
  return handles;
}

std::vector<std::pair<std::string, Tensor>> keyword_tensors(const CallOptions& options) {
  std::vector<std::pair<std::string, Tensor>> tensors;
  for (const auto& [keyword, member] : single_keywords) {
    if ((options.*member).defined()) tensors.emplace_back(keyword, options.*member);
  }
  for (const Tensor& state : options.initial_state) tensors.emplace_back("initial_state", state);
  return tensors;
}

std::pair<Tensors, CallOptions> LayerCall::unpack(const Tensors& tensors) const {
  Tensors handles = inputs.restore(tensors);
  CallOptions options{.training = flags.training,
                      .return_attention_scores = flags.return_attention_scores,
                      .use_causal_mask = flags.use_causal_mask};
  for (std::size_t i = 0; i < keywords.size(); ++i) {
    const Tensor& tensor = handles[positional() + i];
    if (keywords[i] == "initial_state") options.initial_state.push_back(tensor);
    for (const auto& [keyword, member] : single_keywords) {
      if (keywords[i] == keyword) options.*member = tensor;
    }
  }
  handles.resize(positional());
  return {handles, options};
}

std::optional<bool> LayerCall::fixed_training() const {
  const auto* builtin = layer_as<BuiltinLayer>(layer);
  if (builtin != nullptr && builtin->freezes_to_inference() && !layer.trainable()) return false;
  return flags.training;
}

void track_uses(LayerState& state, const Function& body) {
  Tensors variables, states;
  const std::function<void(const Function&)> search = [&](const Function& function) {
    for (const Node* node : sorted_nodes(function)) {
      if (const LayerCall* call = layer_call(*node)) {
        state.adopt(call->layer);
      } else if (node->is(variable_op)) {
        variables.push_back(node->output());
      } else if (is_state_update(*node)) {
        states.push_back(node->inputs[1]);
      } else {
        for (const Function& branch : node->bodies) search(branch);
      }
    }
  };
  search(body);
  if (variables.empty()) return;
  TensorSet owned(state.weights.begin(), state.weights.end());
  owned.insert(states.begin(), states.end());  // What a stateful layer carries is not a weight.
  owned.insert(state.tables.begin(), state.tables.end());
  for (const LayerState::Child& child : state.children) {
    for (const Variable& weight : child.layer.weights()) owned.insert(weight);
  }
  for (const Tensor& variable : variables) {
    if (!owned.insert(variable).second) continue;
    state.weights.push_back(as_variable(variable));
    if (!state.weights.back().trainable()) continue;
    state.learned.push_back(state.weights.back());
    if (!state.trainable) state.learned.back().set_trainable(false);
  }
}

const LayerCall* layer_call(const Node& node) {
  return node.is(call_op) ? static_cast<const LayerCall*>(node.payload.get()) : nullptr;
}

Tensors call_again(const Function& graph, const Tensors& inputs) {
  return replay(graph, inputs, [](const Node& node, Tensors given) {
    const LayerCall* call = layer_call(node);
    if (call == nullptr) return clone_node(node, std::move(given));
    Tensors outputs;
    if (given.size() > call->arguments) {
      // The layer itself would capture the old tensors again.
      outputs = call->outputs.restore(clone_node(node, std::move(given)));
    } else {
      const auto [positional, options] = call->unpack(given);
      outputs = call->layer.call(positional, options);
      require(outputs.size() == call->outputs.values(), "{} changed its number of outputs",
              describe(call->layer));
    }
    for (std::size_t i = 0; i < call->outputs.values(); ++i) {
      if (call->outputs.mask_positions[i] >= 0) outputs.push_back(mask_of(outputs[i]));
    }
    return outputs;
  });
}

}  // namespace detail

using namespace detail;

Tensors Layer::call(const Tensors& inputs, const CallOptions& options) const {
  return in_context(describe(*this), [&] { return trace_call(*this, inputs, options); });
}

Tensor Layer::operator()(const Tensors& inputs, const CallOptions& options) const {
  const Tensors outputs = call(inputs, options);
  require(outputs.size() == 1, "{} has {} outputs; layer.call(inputs) returns them all",
          describe(*this), outputs.size());
  return outputs[0];
}

}  // namespace switchyard
