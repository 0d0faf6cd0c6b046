#pragma once
// The element-wise activations that a recurrent cell can apply, each with its slope.

#include <optional>
#include <string_view>

#include "kernels/vector_math.hpp"

namespace switchyard::detail {

struct CellActivation {
  std::string_view name;
  double (*value)(double x);
  double (*slope)(double x);
  std::optional<FusedActivation> tuned{};
};

// Throws on a name that is not one of them.
const CellActivation& cell_activation(std::string_view name);

}  // namespace switchyard::detail
