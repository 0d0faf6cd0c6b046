#pragma once

#include "config/config.hpp"

namespace switchyard::detail {

// Gives a model from Keras 1 the class names and settings of Keras 2. What has no
// counterpart there stays, and is refused by name.
void translate_keras1(Config& model);

}  // namespace switchyard::detail
