#pragma once
// The 1D layers take (rows, steps, channels), the 2D layers (rows, height, width, channels), and
// the 3D layers (rows, depth, height, width, channels).
// The mask is dropped.

#include <optional>
#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/layers/per_axis.hpp>

namespace switchyard::layers {

struct PoolingOptions {
  /// The default is the pool's size.
  PerAxis strides{};
  /// "valid", which throws on an input smaller than the pool, or "same". Padding takes no part in
  /// a maximum or an average.
  std::string padding = "valid";
  bool trainable = true;
  std::string name{};
};

/// The greatest value of each pool. On a tie, the gradient goes to the first.
class MaxPooling1D : public Layer {
 public:
  explicit MaxPooling1D(PerAxis pool_size = 2, PoolingOptions options = {});
};

class MaxPooling2D : public Layer {
 public:
  explicit MaxPooling2D(PerAxis pool_size = 2, PoolingOptions options = {});
};

class AveragePooling1D : public Layer {
 public:
  explicit AveragePooling1D(PerAxis pool_size, PoolingOptions options = {});
};

class AveragePooling2D : public Layer {
 public:
  explicit AveragePooling2D(PerAxis pool_size, PoolingOptions options = {});
};

class MaxPooling3D : public Layer {
 public:
  explicit MaxPooling3D(PerAxis pool_size = 2, PoolingOptions options = {});
};

class AveragePooling3D : public Layer {
 public:
  explicit AveragePooling3D(PerAxis pool_size, PoolingOptions options = {});
};

/// The global layers give (rows, channels).
struct GlobalPoolingOptions {
  /// Keeps the spatial axes, at size 1.
  bool keepdims = false;
  bool trainable = true;
  std::string name{};
};

class GlobalMaxPooling1D : public Layer {
 public:
  explicit GlobalMaxPooling1D(GlobalPoolingOptions options = {});
};

class GlobalMaxPooling2D : public Layer {
 public:
  explicit GlobalMaxPooling2D(GlobalPoolingOptions options = {});
};

/// Averages the steps that the mask keeps. A row with none gives NaN, as in Keras.
class GlobalAveragePooling1D : public Layer {
 public:
  explicit GlobalAveragePooling1D(GlobalPoolingOptions options = {});
};

class GlobalAveragePooling2D : public Layer {
 public:
  explicit GlobalAveragePooling2D(GlobalPoolingOptions options = {});
};

class GlobalMaxPooling3D : public Layer {
 public:
  explicit GlobalMaxPooling3D(GlobalPoolingOptions options = {});
};

class GlobalAveragePooling3D : public Layer {
 public:
  explicit GlobalAveragePooling3D(GlobalPoolingOptions options = {});
};

/// The adaptive layers give `output_size` pools of any input. Pool i of n covers the share from
/// i / n to (i + 1) / n of an axis, rounded outwards.
class AdaptiveMaxPooling1D : public Layer {
 public:
  explicit AdaptiveMaxPooling1D(PerAxis output_size, LayerOptions options = {});
};

class AdaptiveMaxPooling2D : public Layer {
 public:
  explicit AdaptiveMaxPooling2D(PerAxis output_size, LayerOptions options = {});
};

class AdaptiveMaxPooling3D : public Layer {
 public:
  explicit AdaptiveMaxPooling3D(PerAxis output_size, LayerOptions options = {});
};

class AdaptiveAveragePooling1D : public Layer {
 public:
  explicit AdaptiveAveragePooling1D(PerAxis output_size, LayerOptions options = {});
};

class AdaptiveAveragePooling2D : public Layer {
 public:
  explicit AdaptiveAveragePooling2D(PerAxis output_size, LayerOptions options = {});
};

class AdaptiveAveragePooling3D : public Layer {
 public:
  explicit AdaptiveAveragePooling3D(PerAxis output_size, LayerOptions options = {});
};

}  // namespace switchyard::layers
