#pragma once
// LSTMs whose products are convolutions, on (rows, steps, *sizes, channels) with fixed sizes and
// channels. States, masks and dropout are as for LSTM, and the window as for Conv2D.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/activation_function.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/layers/per_axis.hpp>

namespace switchyard::layers {

struct ConvLSTMOptions {
  PerAxis strides = 1;
  std::string padding = "valid";
  PerAxis dilation_rate = 1;
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  bool unit_forget_bias = true;
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  std::optional<std::int64_t> seed{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  bool trainable = true;
  std::string name{};
};

class ConvLSTM1D : public Layer {
 public:
  ConvLSTM1D(std::int64_t filters, PerAxis kernel_size, ConvLSTMOptions options = {});
};

class ConvLSTM2D : public Layer {
 public:
  ConvLSTM2D(std::int64_t filters, PerAxis kernel_size, ConvLSTMOptions options = {});
};

}  // namespace switchyard::layers
