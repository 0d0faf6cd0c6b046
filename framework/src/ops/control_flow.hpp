#pragma once

#include <switchyard/ops/control_flow.hpp>

namespace switchyard::detail {

// ops::multi::switch_case, with `arguments` for the branches.
Tensors switch_on(const Tensor& index, const Branches& branches, const Callable& default_branch,
                  const Tensors& arguments, const std::string& name);

}  // namespace switchyard::detail
