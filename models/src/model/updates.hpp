#pragma once

#include <string>

#include "runtime/executor.hpp"

namespace switchyard::detail {

// Names the first statistic or state whose new value is not finite. Empty if all are.
std::string fault_in_updates(const Effects& effects);

}  // namespace switchyard::detail
