#pragma once

#include "graph/node.hpp"

namespace switchyard::detail {

// A product of each pixel by a matrix, any element-wise function of that alone (`activation` may be
// null) and a depthwise convolution, as one op that never holds more than a few rows of the values
// in between. Undefined if the nodes are not these, or those values fit the cache anyway.
// `kernel_and_bias` takes the place of the convolution's own.
Tensor expanded_depthwise(const Node& product, const Node* activation, const Node& depthwise,
                          std::span<const Tensor> kernel_and_bias);

}  // namespace switchyard::detail
