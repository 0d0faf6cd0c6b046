#pragma once

#include <switchyard/layers/recurrent.hpp>

#include "base/families.hpp"
#include "ops/recurrent.hpp"

namespace switchyard::detail {

// The settings that every recurrent layer has.
struct StepFlags {
  template <class Options>
  static StepFlags of(Options& options) {
    return {options.return_sequences, options.return_state, options.go_backwards, options.stateful,
            options.zero_output_for_mask};
  }

  bool &return_sequences, &return_state, &go_backwards, &stateful, &zero_output_for_mask;
};

// What Bidirectional can wrap.
class SteppingLayer : public BuiltinLayer {
 public:
  enum class Weights : bool { may_be_shared, own };

  using BuiltinLayer::BuiltinLayer;
  virtual StepFlags flags() = 0;
  // A new layer with the same settings.
  virtual Layer copy(std::string name, Weights weights) const = 0;
};

// SimpleRNN, LSTM and GRU. LSTM's options hold nearly all that any of them has.
class RecurrentLayer : public SteppingLayer {
 public:
  explicit RecurrentLayer(Cell cell, Index units = 0, layers::LSTMOptions options = {});

  std::string class_name() const override;
  void fields(Fields& f) override;
  void configure() override;
  void build(const std::vector<Shape>& shapes) override;
  Tensors call_with(const Tensors& inputs, const CallOptions& options) override;
  StepFlags flags() override { return StepFlags::of(options_); }
  Layer copy(std::string name, Weights weights) const override;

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

// Throws unless an input of this shape suits a stateful layer.
void check_fixed_rows(const Shape& shape);

// The states of a call, which come after the first input or as a keyword.
Tensors initial_states(const Tensors& inputs, const CallOptions& options);

// The mask that a call's steps obey. Keras 3 does not look for one beside a keyword's tensors.
Tensor obeyed_mask(const Tensors& inputs, const CallOptions& options);

}  // namespace switchyard::detail
