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

void check_alike(const std::vector<Variable>& wanted, const std::vector<Variable>& given,
                 const std::string& owner) {
  require(given.size() == wanted.size(), "{} has {} weights, but {} are needed", owner,
          given.size(), wanted.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    require(given[i].dtype() == wanted[i].dtype() && dims_of(given[i]) == dims_of(wanted[i]),
            "weight \"{}\" of {} is {} of shape {}, but \"{}\" is {} of shape {}", given[i].name(),
            owner, given[i].dtype(), dims_of(given[i]), wanted[i].name(), wanted[i].dtype(),
            dims_of(wanted[i]));
  }
}

}  // namespace switchyard::detail
