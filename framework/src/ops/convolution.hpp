#pragma once
// What convolution and transposed convolution share.

#include "graph/leaves.hpp"
#include "kernels/images/convolution.hpp"
#include "ops/sliding.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {

inline void check_kernel(const Dims& x, const Dims& kernel) {
  require(kernel.rank() == spatial_rank(x) + 2 && kernel.known() && kernel.size() > 0,
          "a kernel of shape {} does not suit an input of shape {}", kernel, x);
}

template <template <class> class Data, class T>
void convolve(const Convolution& c, const Data<T>& data, Kernel& k) {
  if constexpr (std::same_as<T, float>) {
    if (k.tuned() && c.pixels() > 0 && c.image_size() > 0) return tuned_convolution(c, data, k);
  }
  general_convolution(c, data);
}

template <auto geometry_of, auto pack>
std::shared_ptr<const void> pack_constant_kernel(const Node& node) {
  const Node& kernel = node_of(node.inputs[1]);
  const Dims& x = dims_of(node.inputs[0]);
  if (!kernel.is(constant_op) || kernel.known->dtype() != float32 || !x.ranked()) return nullptr;
  return pack(geometry_of(x, kernel.types[0].shape, node.attributes),
              kernel.known->values<float>().data());
}

}  // namespace switchyard::detail
