#pragma once
// How a compile configuration's parts are written and read, as Keras's objects or names.

#include <switchyard/training.hpp>

#include "optimizers/codecs.hpp"

namespace switchyard::detail {

// A user's function, like no loss at all, is written as null.
SWITCHYARD_DECLARE_CODEC(Loss);
SWITCHYARD_DECLARE_CODEC(Metric);

// The name of a saved Python function, which is that name or an object that holds it. Throws if it
// comes from a user's module.
const std::string& function_name(const Config& function);
// Keras saves a user's function by its bare name, so only the exact name of one of its own counts.
[[noreturn]] void fail_custom_function(const std::string& name);

}  // namespace switchyard::detail
