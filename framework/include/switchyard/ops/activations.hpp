#pragma once
// Activation functions, as Keras 3 defines them. `tanh` is in math.hpp.

#include <switchyard/tensor.hpp>

namespace switchyard::ops {

Tensor relu(const Tensor& x);
Tensor relu6(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.2);
Tensor elu(const Tensor& x, double alpha = 1.0);
Tensor selu(const Tensor& x);
/// The erf form, or the tanh form if `approximate`.
Tensor gelu(const Tensor& x, bool approximate = false);
Tensor sigmoid(const Tensor& x);
Tensor log_sigmoid(const Tensor& x);
/// clip(x / 6 + 0.5, 0, 1).
Tensor hard_sigmoid(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor hard_silu(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor softsign(const Tensor& x);
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);

}  // namespace switchyard::ops
