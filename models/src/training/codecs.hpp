#pragma once
// How a compile configuration's parts are written and read, as Keras's objects or names.

#include <switchyard/training.hpp>

#include "optimizers/codecs.hpp"

namespace switchyard::detail {

// A user's function, like no loss at all, is written as null.
SWITCHYARD_DECLARE_CODEC(Loss);
SWITCHYARD_DECLARE_CODEC(Metric);

}  // namespace switchyard::detail
