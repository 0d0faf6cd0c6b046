#pragma once

#include <string>
#include <switchyard/activation_function.hpp>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct EinsumDenseOptions {
  ActivationFunction activation{};
  /// The output's letters along which there is a bias. By default there is none.
  std::string bias_axes{};
  Initializer kernel_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint bias_constraint{};
  bool trainable = true;
  std::string name{};
};

/// activation(einsum(equation, x, kernel) + bias), as in `EinsumDense("btd,dhe->bthe", {None, 4,
/// 8})`. `output_shape` leaves out the rows and whatever `...` stands for. The mask is dropped.
class EinsumDense : public Layer {
 public:
  EinsumDense(std::string equation, Shape output_shape, EinsumDenseOptions options = {});
};

}  // namespace switchyard::layers
