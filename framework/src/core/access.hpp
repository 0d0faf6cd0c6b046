#pragma once
// Reaches the contents and constructors that public types keep private, so that those can change.

#include <switchyard/tensor.hpp>

namespace switchyard::detail {

struct Access {
  template <class T>
  static auto& parts(T& value) {
    return value.parts_;
  }
  template <class T, class... Args>
  static T make(Args&&... arguments) {
    return T(std::forward<Args>(arguments)...);
  }
};

template <class T>
const auto& parts_of(const T& value) {
  return Access::parts(value);
}

}  // namespace switchyard::detail
