#pragma once

#include "sequences/recurrent.hpp"

namespace switchyard::detail {

// One of Keras's own cells. RNN gives it the whole sequence, which it runs as a fused op. Called by
// itself, it takes one step.
class StockCell : public BuiltinLayer {
 public:
  using BuiltinLayer::BuiltinLayer;

  virtual std::vector<Index> state_sizes() const = 0;
  virtual Index output_size() const = 0;
  // The output, then the last states.
  virtual Tensors run(const Tensor& x, const Tensor& mask, const Tensors& states,
                      const RunFlags& flags) const = 0;
  // With the same settings, and no weights yet.
  virtual Layer copy() const = 0;

  void build_for(Index features);
  Tensors call(const Tensors& inputs) override;
};

}  // namespace switchyard::detail
