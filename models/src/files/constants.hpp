#pragma once
// The large constants of a configuration, which the weights file holds in their place.

#include "config/config.hpp"
#include "files/hdf5.hpp"

namespace switchyard::detail {

// Replaces the packed arrays in `config` with references to the result, which has each once. Leaves
// them if Keras could open the model and they are of moderate size, since it finds them only there.
std::vector<Array> extract_constants(Config& config);
// The reverse.
void insert_constants(Config& config, const std::vector<Array>& constants);

// Gives their types, which read_constants takes.
Config write_constants(const std::vector<Array>& constants, Hdf5Writer& file);
std::vector<Array> read_constants(const Config& types, const Hdf5Reader& file);

}  // namespace switchyard::detail
