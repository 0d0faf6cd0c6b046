#pragma once
// The weights of a model in HDF5 files.

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

// The dataset of each variable.
using WeightPaths = std::vector<std::pair<Variable, std::string>>;

void write_weights(const std::vector<Place>& places, Hdf5Writer& file);
// In a Keras weights file, where folders follow class names and positions. Throws if a layer has
// another number of weights there.
WeightPaths find_weights(const std::vector<Place>& places, const Hdf5Reader& file);
// Throws if such a file has weights for a layer that `places` lacks.
void refuse_other_layers(const std::vector<Place>& places, const Hdf5Reader& file);

// The datasets of the optimizer's variables, in either kind of file.
std::vector<std::string> optimizer_paths(const Hdf5Reader& file);

// An attribute that lists names, which may be split into parts.
std::vector<std::string> name_list(const Hdf5Reader& file, const std::string& path,
                                   const std::string& attribute);
void check_count(const Layer& layer, std::size_t needed, std::size_t found,
                 const std::string& path);

}  // namespace switchyard::detail
