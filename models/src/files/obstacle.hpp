#pragma once
// Keras names only the outermost class that it cannot load. So a model that it cannot open is saved
// under the name of what stands in the way.

#include "config/config.hpp"

namespace switchyard::detail {

// `root` is a model's configuration.
void name_after_obstacle(Config& root);
void restore_model_class(Config& root);

}  // namespace switchyard::detail
