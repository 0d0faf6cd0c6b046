#pragma once
// The layers that keras.applications defines for its own models.

#include <cstdint>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

/// Multiplies the last axis by a learned vector, which starts at `init_values`.
class LayerScale : public Layer {
 public:
  LayerScale(double init_values, std::int64_t projection_dim, LayerOptions options = {});
};

/// The first input, plus `scale` times the second.
class CustomScaleLayer : public Layer {
 public:
  explicit CustomScaleLayer(double scale, LayerOptions options = {});
};

}  // namespace switchyard::layers
