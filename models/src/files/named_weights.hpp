#pragma once
// Older .h5 files, which have a group for each layer by name. The layers that have weights are
// matched in order. A group lists all weights inside its layer, the trainable ones first.
// Weights in another layout than ours are replaced in `file`.

#include "files/weights.hpp"

namespace switchyard::detail {

bool has_named_groups(const Hdf5Reader& file);
// For a model that is frozen exactly where the saved one was.
WeightPaths find_named_weights(const std::vector<Place>& places, Hdf5Reader& file);
// For any model of the same structure.
WeightPaths match_named_weights(const std::vector<Place>& places, Hdf5Reader& file);

}  // namespace switchyard::detail
