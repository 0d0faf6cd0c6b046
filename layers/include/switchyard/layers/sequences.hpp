#pragma once

#include <switchyard/layer.hpp>

namespace switchyard::layers {

/// Applies a layer or a model with one input and one output to each step of (rows, steps, ...).
/// Batch statistics and activity penalties inside it are taken for each step, as in Keras 3, if
/// there is a fixed number of up to 1024 steps; otherwise over all steps, as in Keras 2. As in
/// Keras 3, the activity regularizer of `layer` itself has no effect.
class TimeDistributed : public Layer {
 public:
  explicit TimeDistributed(Layer layer, LayerOptions options = {});
};

/// Masks, and zeroes, each step whose features all equal `mask_value`. The mask travels on to
/// recurrent layers, attention, pooling and losses.
class Masking : public Layer {
 public:
  explicit Masking(double mask_value = 0, LayerOptions options = {});
};

}  // namespace switchyard::layers
