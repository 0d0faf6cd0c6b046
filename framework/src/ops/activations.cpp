// Activations that are composed from other ops.
#include <cmath>
#include <numbers>
#include <switchyard/ops.hpp>

namespace switchyard::ops {

Tensor relu6(const Tensor& x) { return minimum(relu(x), 6); }

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return relu(x) + negative_slope * minimum(x, 0);
}

Tensor elu(const Tensor& x, double alpha) { return relu(x) + alpha * expm1(minimum(x, 0)); }

Tensor selu(const Tensor& x) { return 1.0507009873554805 * elu(x, 1.6732632423543772); }

Tensor gelu(const Tensor& x, bool approximate) {
  if (!approximate) return 0.5 * x * (1 + erf(x * (1 / std::numbers::sqrt2)));
  return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * square(x))));
}

Tensor log_sigmoid(const Tensor& x) { return -softplus(-x); }

Tensor hard_sigmoid(const Tensor& x) { return relu6(x + 3) * (1 / 6.0); }

Tensor silu(const Tensor& x) { return x * sigmoid(x); }

Tensor hard_silu(const Tensor& x) { return x * hard_sigmoid(x); }

Tensor softsign(const Tensor& x) { return x / (1 + abs(x)); }

}  // namespace switchyard::ops
