#pragma once

#include "base/families.hpp"
#include "sequences/recurrence.hpp"

namespace switchyard::detail {

// The settings that every recurrent layer has.
struct StepFlags {
  template <class Options>
  static StepFlags of(Options& options) {
    return {options.return_sequences, options.return_state, options.go_backwards, options.stateful,
            options.zero_output_for_mask};
  }
  RunFlags for_run() const { return {return_sequences, go_backwards, zero_output_for_mask}; }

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

 protected:
  void flag_fields(Fields& f);
  // If the layer is stateful, makes a state for each of `rows`, which are shapes without the rows.
  void add_states(const Shape& input, const std::vector<Dims>& rows);
  Tensors kept_states() const { return {states_.begin(), states_.end()}; }
  // What a call returns, from the output and the last states.
  Tensors finished(Tensors outputs, const Tensor& input);

 private:
  std::vector<Variable> states_;  // As in Keras, they are not weights.
};

// The states of a call, which come after the first input or as a keyword.
Tensors initial_states(const Tensors& inputs, const CallOptions& options);

// The mask that a call's steps obey. Keras 3 does not look for one beside a keyword's tensors.
Tensor obeyed_mask(const Tensors& inputs, const CallOptions& options);

}  // namespace switchyard::detail
