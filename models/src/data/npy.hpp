#pragma once

#include <switchyard/array.hpp>
#include <switchyard/file_options.hpp>

#include "io/bytes.hpp"

namespace switchyard::detail {

Array decode_npy(const Bytes& file, const DataLimits& limits);

}  // namespace switchyard::detail
