#pragma once

#include <switchyard/initializers.hpp>

namespace switchyard::detail {

// For a kernel whose first `input_axes` axes make its fan in, and the others its fan out. Left to
// itself, an initializer takes any kernel of more than two axes for a convolution's.
Array draw_with_fans(const Initializer& initializer, const Shape& shape, int input_axes);

}  // namespace switchyard::detail
