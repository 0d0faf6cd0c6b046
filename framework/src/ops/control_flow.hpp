#pragma once

#include <switchyard/ops/control_flow.hpp>

namespace switchyard::detail {

// ops::multi::switch_case, with `arguments` for the branches.
Tensors switch_on(const Tensor& index, const Branches& branches, const Callable& default_branch,
                  const Tensors& arguments, const std::string& name);

// The values that the index of a case_of can still take, given the `truth` of some predicates; -1
// is for none true. Empty for any other index.
std::vector<int> possible_cases(const Tensor& index,
                                const std::function<std::optional<bool>(const Tensor&)>& truth);

}  // namespace switchyard::detail
