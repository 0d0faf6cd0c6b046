#pragma once

#include <string>
#include <switchyard/tensor.hpp>

#include "core/attributes.hpp"

namespace switchyard::detail {

struct RefusalSpec {
  std::string message{};

  void fields(AttributeFields& f) { f(message); }
};

// Has the type of `x`, but a run that needs it throws `message`.
Tensor refused(const Tensor& x, std::string message);
// The same, only if any of `condition` holds. Otherwise it is `x`.
Tensor refused_if(const Tensor& condition, const Tensor& x, std::string message);

}  // namespace switchyard::detail
