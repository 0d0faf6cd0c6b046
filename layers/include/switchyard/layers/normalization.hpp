#pragma once
// SpectralNormalization wraps a layer. The others keep the shape and, except where noted, the mask.
// Of those, all but BatchNormalization treat each row by itself, in training or not.

#include <cstdint>
#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/ops/reductions.hpp>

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

struct LayerNormalizationOptions {
  ops::Axes axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  bool trainable = true;
  std::string name{};
};

/// gamma * (x - mean) / sqrt(variance + epsilon) + beta, along axes of fixed size.
class LayerNormalization : public Layer {
 public:
  explicit LayerNormalization(LayerNormalizationOptions options = {});
};

struct GroupNormalizationOptions {
  /// Must divide the channels; -1 makes a group of each.
  std::int64_t groups = 32;
  int axis = -1;
  double epsilon = 1e-3;
  bool center = true;
  bool scale = true;
  Initializer beta_initializer = "zeros";
  Initializer gamma_initializer = "ones";
  Regularizer beta_regularizer{};
  Regularizer gamma_regularizer{};
  Constraint beta_constraint{};
  Constraint gamma_constraint{};
  bool trainable = true;
  std::string name{};
};

/// As LayerNormalization, with statistics over all positions of each group of adjacent channels,
/// and a gamma and a beta for each channel.
class GroupNormalization : public Layer {
 public:
  explicit GroupNormalization(GroupNormalizationOptions options = {});
};

struct UnitNormalizationOptions {
  ops::Axes axis = -1;
  bool trainable = true;
  std::string name{};
};

/// Scales to a Euclidean length of 1. Zeros stay zeros.
class UnitNormalization : public Layer {
 public:
  explicit UnitNormalization(UnitNormalizationOptions options = {});
};

struct RMSNormalizationOptions {
  ops::Axes axis = -1;
  double epsilon = 1e-6;
  bool trainable = true;
  std::string name{};
};

/// scale * x / sqrt(mean(x^2) + epsilon). As in Keras, the mask is dropped.
class RMSNormalization : public Layer {
 public:
  explicit RMSNormalization(RMSNormalizationOptions options = {});
};

struct SpectralNormalizationOptions {
  int power_iterations = 1;
  bool trainable = true;
  std::string name{};
};

/// In each training step, first divides the kernel of `layer`, such as a Dense, a convolution or an
/// Embedding, by an estimate of its largest singular value. The mask is dropped.
class SpectralNormalization : public Layer {
 public:
  explicit SpectralNormalization(Layer layer, const SpectralNormalizationOptions& options = {});
};

}  // namespace switchyard::layers
