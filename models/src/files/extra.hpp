#pragma once
// The state of a model that Keras has no place for: its random draws, where `fit` stopped, each
// weight's flags and the metadata.

#include "files/layout.hpp"

namespace switchyard::detail {

Config write_extra_state(const ModelImpl& model, const std::vector<Place>& places);
void read_extra_state(ModelImpl& model, const std::vector<Place>& places, const Config& extra);

}  // namespace switchyard::detail
