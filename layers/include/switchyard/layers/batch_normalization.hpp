#pragma once

#include <string>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct BatchNormalizationOptions {
  int axis = -1;
  double momentum = 0.99;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Initializer moving_mean_initializer = "zeros";
  Initializer moving_variance_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  bool trainable = true;
  std::string name{};
};

/// Normalizes each channel by the batch's statistics in training, and by their moving averages
/// otherwise. In a per-row branch the batch is that branch's rows; if they leave one value for
/// each channel, the moving averages are used and stay unchanged.
class BatchNormalization : public Layer {
 public:
  explicit BatchNormalization(BatchNormalizationOptions options = {});
};

}  // namespace switchyard::layers
