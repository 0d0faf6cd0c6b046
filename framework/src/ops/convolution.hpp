#pragma once
// What convolution and transposed convolution share.

#include "graph/leaves.hpp"
#include "kernels/images/convolution.hpp"
#include "kernels/kernel.hpp"
#include "ops/promotion.hpp"
#include "ops/sliding.hpp"

namespace switchyard::detail {

inline void check_kernel(const Dims& x, const Dims& kernel) {
  require(kernel.rank() == spatial_rank(x) + 2 && kernel.known() && kernel.size() > 0,
          "a kernel of shape {} does not suit an input of shape {}", kernel, x);
  check_steps({kernel[0], kernel[spatial_rank(x) - 1]}, "kernel's size");
}

inline Tensors real_operands(const Tensor& x, const Tensor& kernel) {
  const Tensor real = at_least(kernel.dtype(), as_real(x));
  return {real, cast_to(kernel, real.dtype())};
}

template <template <class> class Data, class T>
void convolve(const Convolution& c, const Data<T>& data, Kernel& k) {
  if constexpr (std::same_as<T, float>) {
    if (k.tuned() && c.pixels() > 0 && c.image_size() > 0) return tuned_convolution(c, data, k);
  }
  general_convolution(c, data);
}

// The sizes, if `node` is a depthwise convolution.
std::optional<Convolution> depthwise_geometry(const Node& node);

// Whether a convolution's gradient gives that of x, of the kernel and of the bias.
using WantedGradients = std::array<bool, 3>;

struct ConvolutionSpec {
  Sliding sliding{};
  Index groups = 1;
  // Set by passes.
  FusedActivation activation = FusedActivation::none;
  AxisPair pool{1, 1};
  bool notes_choices = false;  // Which output of each pool won, for the gradient.
  WantedGradients wanted{};    // For the gradient.

  void fields(AttributeFields& f) {
    sliding.fields(f);
    f(groups);
  }
};

struct TransposedSpec {
  Sliding sliding{};
  std::array<std::optional<Index>, 2> output_padding{};
  WantedGradients wanted{};  // For the gradient.

  void fields(AttributeFields& f) {
    sliding.fields(f);
    for (std::optional<Index>& padding : output_padding) f(padding);
  }
};

// The gradient of a gradient op with inputs (dy, x, kernel, ...). The product is linear in x and in
// the kernel. `gradient(operands, side)` is that op's result for operand `side`.
template <class Product, class Gradient>
Tensors second_product_gradient(const Backward& b, const Product& product,
                                const Gradient& gradient) {
  Tensors results(3);
  for (int side = 0; side < 2; ++side) {
    if (!b.gradients[side].defined()) continue;
    Tensors operands{b.inputs[1], b.inputs[2]};
    operands[side] = b.gradients[side];
    results[0] = results[0].defined() ? results[0] + product(operands) : product(operands);
    results[2 - side] = gradient(operands, 1 - side);
  }
  return results;
}

template <class Settings, auto geometry_of, auto pack>
std::shared_ptr<const void> pack_constant_kernel(const Node& node) {
  const Node& kernel = node_of(node.inputs[1]);
  const Dims& x = dims_of(node.inputs[0]);
  if (!kernel.is(constant_op) || kernel.known->dtype() != float32 || !x.ranked()) return nullptr;
  return pack(geometry_of(x, kernel.types[0].shape, node.attributes.as<Settings>()),
              kernel.known->values<float>().data());
}

template <class Settings, auto geometry_of>
bool have_same_geometry(const Node& a, const Node& b) {
  const auto of = [](const Node& node) {
    return geometry_of(dims_of(node.inputs[0]), dims_of(node.inputs[1]),
                       node.attributes.as<Settings>());
  };
  return dims_of(a.inputs[0]).ranked() && dims_of(b.inputs[0]).ranked() && of(a) == of(b);
}

}  // namespace switchyard::detail
