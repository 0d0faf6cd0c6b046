#pragma once
// The 1D layers take (rows, steps, channels), the 2D layers (rows, height, width, channels), and
// the 3D layers (rows, depth, height, width, channels).
// Only the channels need a fixed size. The mask is dropped.
//
// With "valid" padding every window lies inside the input, and an input smaller than the window
// throws. "same" gives ceil(size / stride) outputs, with an odd cell of padding at the end.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/activation_function.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/layers/per_axis.hpp>

namespace switchyard::layers {

struct ConvOptions {
  PerAxis strides = 1;
  /// Conv1D also takes "causal", which pads in front only.
  std::string padding = "valid";
  /// Above 1, it needs strides of 1.
  PerAxis dilation_rate = 1;
  /// Cuts the channels and the filters into equal groups, which do not mix.
  std::int64_t groups = 1;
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

/// The kernel is (steps, channels / groups, filters).
class Conv1D : public Layer {
 public:
  Conv1D(std::int64_t filters, PerAxis kernel_size, ConvOptions options = {});
};

/// The kernel is (height, width, channels / groups, filters).
class Conv2D : public Layer {
 public:
  Conv2D(std::int64_t filters, PerAxis kernel_size, ConvOptions options = {});
};

class Conv3D : public Layer {
 public:
  Conv3D(std::int64_t filters, PerAxis kernel_size, ConvOptions options = {});
};

struct ConvTransposeOptions {
  PerAxis strides = 1;
  /// "same" gives size * stride outputs, and "valid" max(window - stride, 0) more.
  std::string padding = "valid";
  /// Below the stride. If given, there are (size - 1) * stride + output_padding outputs, plus the
  /// window for "valid", or plus 1 for "same" and an odd window.
  PerAxis output_padding{};
  /// Above 1, it needs strides of 1.
  PerAxis dilation_rate = 1;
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

/// Spreads each step over a window. The kernel is (steps, filters, channels).
class Conv1DTranspose : public Layer {
 public:
  Conv1DTranspose(std::int64_t filters, PerAxis kernel_size, ConvTransposeOptions options = {});
};

/// Spreads each pixel over a window. The kernel is (height, width, filters, channels).
class Conv2DTranspose : public Layer {
 public:
  Conv2DTranspose(std::int64_t filters, PerAxis kernel_size, ConvTransposeOptions options = {});
};

class Conv3DTranspose : public Layer {
 public:
  Conv3DTranspose(std::int64_t filters, PerAxis kernel_size, ConvTransposeOptions options = {});
};

struct DepthwiseConvOptions {
  PerAxis strides = 1;
  std::string padding = "valid";
  /// Channel c gives the outputs c * depth_multiplier, c * depth_multiplier + 1, ...
  std::int64_t depth_multiplier = 1;
  PerAxis dilation_rate = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint bias_constraint{};
  bool trainable = true;
  std::string name{};
};

/// Convolves each channel by itself. The kernel is (steps, channels, depth_multiplier).
class DepthwiseConv1D : public Layer {
 public:
  explicit DepthwiseConv1D(PerAxis kernel_size, DepthwiseConvOptions options = {});
};

/// Convolves each channel by itself. The kernel is (height, width, channels, depth_multiplier).
class DepthwiseConv2D : public Layer {
 public:
  explicit DepthwiseConv2D(PerAxis kernel_size, DepthwiseConvOptions options = {});
};

struct SeparableConvOptions {
  PerAxis strides = 1;
  std::string padding = "valid";
  PerAxis dilation_rate = 1;
  std::int64_t depth_multiplier = 1;
  ActivationFunction activation{};
  bool use_bias = true;
  Initializer depthwise_initializer = "glorot_uniform";
  Initializer pointwise_initializer = "glorot_uniform";
  Initializer bias_initializer = "zeros";
  Regularizer depthwise_regularizer{};
  Regularizer pointwise_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint depthwise_constraint{};
  Constraint pointwise_constraint{};
  Constraint bias_constraint{};
  bool trainable = true;
  std::string name{};
};

/// A depthwise convolution, and then one of size 1 that mixes the channels.
class SeparableConv1D : public Layer {
 public:
  SeparableConv1D(std::int64_t filters, PerAxis kernel_size, SeparableConvOptions options = {});
};

class SeparableConv2D : public Layer {
 public:
  SeparableConv2D(std::int64_t filters, PerAxis kernel_size, SeparableConvOptions options = {});
};

}  // namespace switchyard::layers
