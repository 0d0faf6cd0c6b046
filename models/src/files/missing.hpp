#pragma once

#include <switchyard/saving.hpp>

#include "config/config.hpp"
#include "files/format.hpp"

namespace switchyard::detail {

// For a model from Keras that could not be read. If it has several kinds of layer, op or option
// that we lack, throws an error that lists them all.
void refuse_all_that_is_missing(const Config& model, KerasVersion written_by,
                                const LoadOptions& options);

}  // namespace switchyard::detail
