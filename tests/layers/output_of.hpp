#pragma once

#include "support/support.hpp"

namespace switchyard::tests {

// What a layer makes of `x`, when it is built for rows of shape `row`.
inline Array output_of(const Layer& layer, const Array& x, const Shape& row) {
  const Tensor input = Input({.shape = row, .dtype = x.dtype()});
  return Model(input, layer(input)).predict(x);
}

inline Array output_of(const Layer& layer, const Array& x) {
  return output_of(layer, x, std::vector<Dim>(x.shape().begin() + 1, x.shape().end()));
}

}  // namespace switchyard::tests
