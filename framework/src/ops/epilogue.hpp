#pragma once
// Products that apply a bias and an activation on their way. Their inputs are (x, weights[, bias]),
// with the output's last axis last in the weights, unless a dense op transposes them.

#include "graph/node.hpp"
#include "kernels/kernel.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

struct Epilogue {
  FusedActivation (*activation)(const Attributes&);
  Attributes (*with_activation)(const Attributes&, FusedActivation);
};

// For attributes that have a field `activation`.
template <class Settings>
inline constexpr Epilogue epilogue_in{
    .activation = [](const Attributes& attributes) { return attributes.as<Settings>().activation; },
    .with_activation = [](const Attributes& attributes, FusedActivation activation) -> Attributes {
      Settings settings = attributes.as<Settings>();
      settings.activation = activation;
      return settings;
    }};

// For a product's kernel: the element-wise step after it, if that can follow `activation`.
inline Finish finish_after(FusedActivation activation, Kernel& k) {
  return k.tuned_float() && activation <= FusedActivation::relu ? k.take_finish() : Finish{};
}

// The same work as separate ops, after the plain `product` of the first two inputs.
Tensor finish_product(Tensor product, const Tensors& inputs, FusedActivation activation);

}  // namespace switchyard::detail
