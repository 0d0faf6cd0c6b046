#pragma once
// Older .h5 files whose weights have another layout: those of Keras 1, of the Theano backend, and
// of CuDNNLSTM and CuDNNGRU.

#include "files/inner_layers.hpp"

namespace switchyard::detail {

// Replaces such datasets in `file`, and takes those that were joined to others out of `groups`.
// `root` is the group that holds them, and `places` are those of the whole model.
void convert_weights(std::vector<NamedGroup>& groups, const std::string& root,
                     const std::vector<Place>& places, Hdf5Reader& file);

}  // namespace switchyard::detail
