#pragma once
// What a file holds for further training: the compile configuration and the optimizer's state.

#include "files/hdf5.hpp"
#include "files/layout.hpp"

namespace switchyard::detail {

// Gives Keras's `compile_config`, which is empty before `compile`. Adds to `extra` what Keras has
// no place for.
Config write_training_state(const Model& model, const std::vector<Place>& places, Hdf5Writer& file,
                            Config& extra);

// From the root of a configuration. What is not supported is kept as the reason why `fit` throws.
void read_compile_config(const Model& model, const Config& root, const Config& extra);

struct OptimizerSource {
  const Hdf5Reader& file;
  std::vector<std::string> paths;  // Of its variables, in order.
  const Config& layout;            // The compile_config, where `modernise` notes an older order.
  const Config& extra;             // Null unless the file is ours.
};
void read_optimizer_state(const Model& model, const std::vector<Place>& places,
                          const OptimizerSource& source);

}  // namespace switchyard::detail
