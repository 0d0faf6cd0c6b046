#include "model/functional.hpp"

#include "ops/effects.hpp"
#include "ops/promotion.hpp"

namespace switchyard::detail {

FunctionalImpl::FunctionalImpl(const Tensors& inputs, const Tensors& outputs,
                               const LayerOptions& options, std::uint64_t seed)
    : ModelImpl(options, seed), graph_(inputs, outputs) {
  adopt_layers();
  state().built = true;
}

void FunctionalImpl::adopt_layers() {
  for (const Node* node : keras_order(graph_.function)) {
    if (const LayerCall* call = layer_call(*node)) state().add_child(call->layer);
  }
  track_uses(state(), graph_.function);
}

// It rides on the first output.
void FunctionalImpl::add_loss(const Tensor& loss, const std::string& name) {
  require(!name.empty() && name != "loss", "an added loss cannot be named \"{}\"", name);
  Tensors outputs = graph_.outputs();
  outputs[0] = with_loss(outputs[0], loss, name);
  ModelGraph extended(graph_.function.parameters, outputs);
  extended.output_names = graph_.output_names;  // An export's do not follow from its graph.
  graph_ = std::move(extended);
  adopt_layers();
  count_revision();
}

Tensors FunctionalImpl::call(const Tensors& inputs) {
  const Tensors& parameters = graph_.function.parameters;
  require(inputs.size() == parameters.size(), "takes {} inputs, got {}", parameters.size(),
          inputs.size());
  Tensors arguments;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    require(compatible(dims_of(inputs[i]), dims_of(parameters[i])),
            "input \"{}\" needs shape {}, got {}", graph_.input_names[i], dims_of(parameters[i]),
            dims_of(inputs[i]));
    arguments.push_back(with_mask(cast_to(inputs[i], parameters[i].dtype()), mask_of(inputs[i])));
  }
  Tensors outputs = call_again(graph_.function, arguments);
  outputs.resize(graph_.layout.values());
  return outputs;
}

}  // namespace switchyard::detail
