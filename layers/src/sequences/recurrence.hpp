#pragma once
// What recurrent layers and their cells share: settings, weights and the fused run.

#include <switchyard/layers/recurrent.hpp>

#include "base/builtin.hpp"
#include "ops/recurrent.hpp"

namespace switchyard::detail {

struct RunFlags {
  bool return_sequences = false, go_backwards = false, zero_output_for_mask = false;
};

struct RecurrentWeights {
  Variable kernel, recurrent_kernel, bias;
};

template <class Options>
void recurrence_fields(Fields& f, Options& options) {
  f("activation", options.activation);
  f("use_bias", options.use_bias);
  f("kernel_initializer", options.kernel_initializer);
  f("recurrent_initializer", options.recurrent_initializer);
  f("bias_initializer", options.bias_initializer);
  f("kernel_regularizer", options.kernel_regularizer);
  f("recurrent_regularizer", options.recurrent_regularizer);
  f("bias_regularizer", options.bias_regularizer);
  f("kernel_constraint", options.kernel_constraint);
  f("recurrent_constraint", options.recurrent_constraint);
  f("bias_constraint", options.bias_constraint);
  f("dropout", options.dropout);
  f("recurrent_dropout", options.recurrent_dropout);
  f.unless_default("seed", options.seed);
}

template <class Options>
void check_dropout_rates(const Options& options) {
  for (const double rate : {options.dropout, options.recurrent_dropout})
    require(rate >= 0 && rate < 1, "a dropout rate must be in [0, 1), got {}", rate);
}

// Keras keeps a recurrent layer's weights in a child, its cell.
LayerState& add_weight_holder(LayerState& parent);

// `opens_forget_gate` starts the second quarter of the bias at 1.
template <class Options>
RecurrentWeights add_recurrent_weights(LayerState& holder, const Options& options,
                                       const Shape& kernel, const Shape& recurrent_kernel,
                                       const Shape& bias, bool opens_forget_gate) {
  const auto add = [&](const WeightOptions& weight, bool opens_gate = false) {
    return holder.add_weight(weight, [&] {
      Array values = weight.initializer(weight.shape);
      const Index quarter = values.size() / 4;
      if (opens_gate)
        std::ranges::fill(values.mutable_values<float>().subspan(quarter, quarter), 1.0F);
      return values;
    });
  };
  RecurrentWeights weights;
  weights.kernel = add({kernel, options.kernel_initializer, float32, true,
                        options.kernel_regularizer, options.kernel_constraint, "kernel"});
  weights.recurrent_kernel =
      add({recurrent_kernel, options.recurrent_initializer, float32, true,
           options.recurrent_regularizer, options.recurrent_constraint, "recurrent_kernel"});
  if (options.use_bias) {
    weights.bias = add({bias, options.bias_initializer, float32, true, options.bias_regularizer,
                        options.bias_constraint, "bias"},
                       opens_forget_gate);
  }
  return weights;
}

// LSTM's options hold nearly all that SimpleRNN and GRU have.
layers::LSTMOptions as_lstm_options(const layers::SimpleRNNOptions& given);
layers::LSTMOptions as_lstm_options(const layers::GRUOptions& given);

class Recurrence {
 public:
  Recurrence(Cell kind, Index width, layers::LSTMOptions given)
      : cell(kind), units(width), options(std::move(given)) {}

  std::string name() const;
  void fields(Fields& f);
  void check() const;
  void add_weights(LayerState& holder, Index features);
  std::vector<Index> state_sizes() const;
  // The output, then the last states. With no `states`, it starts from zeros.
  Tensors run(const Tensor& x, const Tensor& mask, Tensors states, const RunFlags& flags) const;

  Cell cell;
  Index units;
  layers::LSTMOptions options;

 private:
  Tensor fused_bias() const;
  Tensor dropout_factors(const Tensor& x, Index width, double rate) const;

  RecurrentWeights weights_;
};

}  // namespace switchyard::detail
