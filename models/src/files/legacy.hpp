#pragma once
// Configurations from older versions of Keras, and from .h5 files, in today's form. Nothing else
// knows of the older spellings.

#include "config/config.hpp"

namespace switchyard::detail {

// `root` is a model with its `compile_config`, as Keras of this major version wrote it.
void modernise(Config& root, int keras_version);

}  // namespace switchyard::detail
