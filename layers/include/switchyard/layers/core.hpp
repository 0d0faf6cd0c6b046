#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <switchyard/activation_function.hpp>
#include <switchyard/callable.hpp>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct DenseOptions {
  ActivationFunction activation{};
  bool use_bias = true;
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

/// activation(x kernel + bias): (..., features) to (..., units).
class Dense : public Layer {
 public:
  explicit Dense(std::int64_t units, DenseOptions options = {});
  template <std::convertible_to<ActivationFunction> Name>
  Dense(std::int64_t units, const Name& activation) : Dense(units, DenseOptions{activation}) {}
};

class Activation : public Layer {
 public:
  explicit Activation(ActivationFunction activation, LayerOptions options = {});
};

/// (rows, ...) to (rows, features).
class Flatten : public Layer {
 public:
  explicit Flatten(LayerOptions options = {});
};

/// Wraps a function of tensors. The function runs once, at the layer's first call, and is then
/// released; later calls replay its ops, and throw on shapes that contradict what it relied on.
/// Layers, variables and tensors that it uses are tracked, and all of it is saved as data.
class Lambda : public Layer {
 public:
  explicit Lambda(Callable function, LayerOptions options = {});
};

}  // namespace switchyard::layers
