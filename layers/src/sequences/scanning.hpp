#pragma once

#include "sequences/recurrent.hpp"

namespace switchyard::detail {

// A recurrent layer that may run its steps as a loop.
class ScanningLayer : public SteppingLayer {
 public:
  using SteppingLayer::SteppingLayer;

  void build(const std::vector<Shape>& shapes) override;
  Tensors call_with(const Tensors& inputs, const CallOptions& options) override;

 protected:
  // Takes one step and the states, and gives the output and the new states.
  using Step = std::function<Tensors(const Tensor& slice, const Tensors& states)>;

  // For one row of each state. None, if the layer takes whatever it is given.
  virtual std::vector<Dims> state_shapes(const Dims& x) const = 0;
  // The output, then the last states. If there is a mask, all have rows.
  virtual Tensors run(const Tensor& x, const Tensor& mask, const Tensors& states) = 0;
  // The same as a loop, where `output` has the type of a step's.
  Tensors scan(const Step& step, const Tensor& output, const Tensor& x, const Tensor& mask,
               Tensors states);
};

}  // namespace switchyard::detail
