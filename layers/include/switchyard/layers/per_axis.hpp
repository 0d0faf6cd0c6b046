#pragma once

#include <switchyard/ops/windows.hpp>

namespace switchyard::layers {

using ops::PerAxis;

}  // namespace switchyard::layers
