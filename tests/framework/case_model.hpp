#pragma once

#include "framework/op_cases.hpp"

namespace switchyard::tests {

enum class CaseVariant : std::uint8_t { inputs, weights, free_steps, gradients };
// A case as a model that takes `arrays`, for exporting.
Model model_of(const OpCase& c, const std::vector<Array>& arrays, CaseVariant variant);

}  // namespace switchyard::tests
