#pragma once
// Configurations from older versions of Keras, and from .h5 files, in today's form. The older names
// of losses and metrics are left to keras_training.hpp, and other meanings of layers to quirks.hpp.

#include "config/config.hpp"

namespace switchyard::detail {

// `root` is a model with its `compile_config`, as Keras of this major version wrote it. What
// today's form cannot say gets a key of ours: `fixed_training` in a call, and
// `is_from_keras2`, `rate_is_a_variable` and `slots_are_by_kind` in the compile_config.
void modernise(Config& root, int keras_version);

}  // namespace switchyard::detail
