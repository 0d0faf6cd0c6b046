#pragma once
// The losses, the metrics and the optimizer of a model, in a file.

#include "files/layout.hpp"

namespace switchyard::detail {

// Gives Keras's `compile_config`, which is empty before `compile`. Adds to `extra` what Keras has
// no place for.
Config write_compile_config(const Model& model, Config& extra);

// From the root of a configuration. What is not supported is kept as the reason why `fit` throws.
void read_compile_config(const Model& model, const Config& root, const Config& extra);

}  // namespace switchyard::detail
