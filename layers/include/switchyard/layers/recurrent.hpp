#pragma once
// Recurrent layers: (rows, steps, features) to (rows, units), or to (rows, steps, units) with
// `return_sequences`. The number of steps may be None.
//
// - Initial states, each (rows, units), come as `initial_state` or as further inputs; the default
//   is zeros. With `return_state`, the last states follow the output: use `layer.call`.
// - On a masked step the states stay, and the output repeats the last one, or is zero with
//   `zero_output_for_mask` or before any valid step.
//   As in Keras 3, a call with `initial_state` obeys only a mask given as `mask`, and merely passes
//   on one that travels with its input. With the states as inputs, it obeys either.
// - With `go_backwards`, a returned sequence is in reverse order.
// - A `stateful` layer starts each run from the states that the last one left, until
//   `reset_states`. It needs a fixed number of rows: `Input({.batch_shape = {1, None, 8}})`.
// - Dropout draws once for each sequence. An activation that is not element-wise throws.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/activation_function.hpp>
#include <switchyard/layer.hpp>
#include <vector>

namespace switchyard::layers {

struct SimpleRNNOptions {
  ActivationFunction activation = "tanh";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  Regularizer kernel_regularizer{};
  Regularizer recurrent_regularizer{};
  Regularizer bias_regularizer{};
  Regularizer activity_regularizer{};
  Constraint kernel_constraint{};
  Constraint recurrent_constraint{};
  Constraint bias_constraint{};
  double dropout = 0;
  double recurrent_dropout = 0;
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  std::optional<std::int64_t> seed{};
  bool zero_output_for_mask = false;
  bool trainable = true;
  std::string name{};
};

/// h = activation(x kernel + h recurrent_kernel + bias).
class SimpleRNN : public Layer {
 public:
  explicit SimpleRNN(std::int64_t units, SimpleRNNOptions options = {});
};

struct LSTMOptions {
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
  /// Starts the forget gate's bias at 1.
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

/// The states are h and c. The weights' columns are the input, forget, cell and output gates.
class LSTM : public Layer {
 public:
  explicit LSTM(std::int64_t units, LSTMOptions options = {});
};

struct GRUOptions {
  ActivationFunction activation = "tanh";
  ActivationFunction recurrent_activation = "sigmoid";
  bool use_bias = true;
  Initializer kernel_initializer = "glorot_uniform";
  Initializer recurrent_initializer = "orthogonal";
  Initializer bias_initializer = "zeros";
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
  /// The reset gate scales the recurrent product, which has its own row of the bias, and not h.
  bool reset_after = true;
  bool zero_output_for_mask = false;
  bool trainable = true;
  std::string name{};
};

/// The weights' columns are the update gate, the reset gate and the candidate.
class GRU : public Layer {
 public:
  explicit GRU(std::int64_t units, GRUOptions options = {});
};

/// Cells for `RNN`, with the options of their layers. Those for a whole sequence belong to `RNN`.
/// Called by itself, a cell takes one step and its states, and returns its output and the new ones.
class SimpleRNNCell : public Layer {
 public:
  explicit SimpleRNNCell(std::int64_t units, SimpleRNNOptions options = {});
};

class LSTMCell : public Layer {
 public:
  explicit LSTMCell(std::int64_t units, LSTMOptions options = {});
};

class GRUCell : public Layer {
 public:
  explicit GRUCell(std::int64_t units, GRUOptions options = {});
};

/// Each of those cells reads the one before. The states are theirs, in one list.
class StackedRNNCells : public Layer {
 public:
  explicit StackedRNNCells(std::vector<Layer> cells, LayerOptions options = {});
};

struct RNNOptions {
  /// For your own cell: the width of each state. States of other shapes can be given as initial
  /// ones.
  std::vector<std::int64_t> state_size{};
  bool return_sequences = false;
  bool return_state = false;
  bool go_backwards = false;
  bool stateful = false;
  bool zero_output_for_mask = false;
  bool trainable = true;
  std::string name{};
};

/// Runs `cell` on each step. It is any layer or model that takes a step and the states, and returns
/// its output and the new states.
class RNN : public Layer {
 public:
  explicit RNN(Layer cell, RNNOptions options = {});
};

struct BidirectionalOptions {
  /// Or "sum", "mul", "ave"; `std::nullopt` returns both outputs.
  std::optional<std::string> merge_mode = "concat";
  /// A recurrent layer that goes the other way. The default is a copy of the forward one.
  Layer backward_layer{};
  bool trainable = true;
  std::string name{};
};

/// Runs a new layer with the settings of `layer` in each direction. Returned sequences are in the
/// input's order, with zeros on masked steps. States, in and out, are the forward ones first.
class Bidirectional : public Layer {
 public:
  explicit Bidirectional(const Layer& layer, BidirectionalOptions options = {});
};

}  // namespace switchyard::layers
