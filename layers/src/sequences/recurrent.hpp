#pragma once

#include <switchyard/layers/recurrent.hpp>

#include "base/families.hpp"
#include "ops/recurrent.hpp"

namespace switchyard::detail {

// SimpleRNN, LSTM and GRU. LSTM's options hold nearly all that any of them has.
class RecurrentLayer : public BuiltinLayer {
 public:
  explicit RecurrentLayer(Cell cell, Index units = 0, layers::LSTMOptions options = {});

  std::string class_name() const override;
  void fields(Fields& f) override;
  void configure() override;
  void build(const std::vector<Shape>& shapes) override;
  Tensors call_with(const Tensors& inputs, const CallOptions& options) override;

  layers::LSTMOptions& options() { return options_; }
  // A new layer with the same settings.
  Layer copy(std::string name) const;

 private:
  Tensor fused_bias() const;
  Tensor dropout_factors(const Tensor& x, Index width, double rate) const;
  Tensors scan(RecurrentInputs inputs, bool training) const;

  Cell cell_;
  Index units_;
  layers::LSTMOptions options_;
  Variable kernel_, recurrent_kernel_, bias_;
  std::vector<Variable> states_;  // If stateful. As in Keras, they are not weights.
};

// The states of a call, which come after the first input or as a keyword.
Tensors initial_states(const Tensors& inputs, const CallOptions& options);

// The mask that a call's steps obey. Keras 3 does not look for one beside a keyword's tensors.
Tensor obeyed_mask(const Tensors& inputs, const CallOptions& options);

}  // namespace switchyard::detail
