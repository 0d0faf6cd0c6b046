#include "model/updates.hpp"

#include <cmath>

#include "graph/leaves.hpp"
#include "kernels/magnitude.hpp"

namespace switchyard::detail {

std::string fault_in_updates(const Effects& effects) {
  for (const Effects::Update& update : effects.updates) {
    const Value& value = update.value;
    if (!std::isfinite(largest_magnitude(value.data, value.dtype, value.size)))
      return fmt::format("\"{}\" would not be finite", weight_of(update.node->inputs[1]).name);
  }
  return {};
}

}  // namespace switchyard::detail
