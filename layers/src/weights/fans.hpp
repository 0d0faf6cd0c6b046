#pragma once

#include <switchyard/initializers.hpp>

namespace switchyard::detail {

// For a kernel whose fan in is the first `input_axes` of `inputs_first`, which are its sizes in
// another order. Left to itself, an initializer takes any kernel of more than two axes for a
// convolution's.
Array draw_with_fans(const Initializer& initializer, const Shape& shape, const Shape& inputs_first,
                     int input_axes);

}  // namespace switchyard::detail
