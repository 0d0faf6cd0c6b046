#pragma once
// Keras 3's MultiHeadAttention takes the masks off the very tensors that it is given, so whatever
// reads one of them later sees no mask.

#include "base/state.hpp"
#include "files/format.hpp"

namespace switchyard::detail {

inline constexpr KerasVersion first_to_take_masks{3, 8};

class TakenMasks {
 public:
  // For each call of a graph, in the order that Keras runs them.
  void note_call(const Layer& layer, const Tensors& inputs, const Tensors& outputs);
  bool include(const Tensor& x) const { return taken_.contains(source_of(x)); }

 private:
  Tensor source_of(const Tensor& x) const;

  TensorMap<Tensor> sources_;  // For what is the same object in Keras as an earlier tensor.
  TensorSet taken_;
};

// Whether Keras, given this graph of layers, would predict without a mask that we obey.
bool keras_would_lose_a_mask(const Function& graph);

}  // namespace switchyard::detail
