#include "model/model_impl.hpp"

namespace switchyard::detail {

ModelImpl& impl_of(const Model& model) {
  auto* impl = layer_as<ModelImpl>(model);
  if (impl == nullptr) fail("{} is not a Model", describe(model));
  return *impl;
}

Model as_model(const Layer& layer) {
  Model model;
  static_cast<Layer&>(model) = layer;
  return model;
}

}  // namespace switchyard::detail
