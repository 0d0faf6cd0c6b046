#pragma once

#include <switchyard/ops/control_flow.hpp>

#include "core/attributes.hpp"

namespace switchyard::detail {

// Of the op that gives the number of the first true predicate, or -1.
struct FirstTrueSpec {
  bool is_exclusive = false;
  std::vector<int> numbers{};

  void fields(AttributeFields& f) {
    f(is_exclusive);
    f.rest(numbers);
  }
};

// ops::multi::switch_case, with `arguments` for the branches.
Tensors switch_on(const Tensor& index, const Branches& branches, const Callable& default_branch,
                  const Tensors& arguments, const std::string& name);

// The values that the index of a case_of can still take, given the `truth` of some predicates; -1
// is for none true. Empty for any other index.
std::vector<int> possible_cases(const Tensor& index,
                                const std::function<std::optional<bool>(const Tensor&)>& truth);

}  // namespace switchyard::detail
