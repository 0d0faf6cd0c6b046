#pragma once
// How optimizers and schedules are written and read, as Keras's objects or names.

#include <switchyard/optimizers.hpp>

#include "config/fields.hpp"

namespace switchyard::detail {

SWITCHYARD_DECLARE_CODEC(LearningRate);
SWITCHYARD_DECLARE_CODEC(Optimizer);

}  // namespace switchyard::detail
