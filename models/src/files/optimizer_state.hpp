#pragma once
// An optimizer's step counts and slots, in a file.

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

void write_optimizer_state(const Model& model, const std::vector<Place>& places, Hdf5Writer& file,
                           Config& extra);

// The datasets of the optimizer's variables, in a Keras weights file or an older .h5 file.
std::vector<std::string> optimizer_paths(const Hdf5Reader& file);

struct OptimizerSource {
  const Hdf5Reader& file;
  std::vector<std::string> paths;  // Of its variables, in order.
  const Config& layout;            // The compile_config, where `modernise` notes an older order.
  const Config& extra;             // Null unless the file is ours.
};
void read_optimizer_state(const Model& model, const std::vector<Place>& places,
                          const OptimizerSource& source);

}  // namespace switchyard::detail
