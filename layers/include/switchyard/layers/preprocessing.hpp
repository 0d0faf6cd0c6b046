#pragma once
// Layers that prepare raw inputs. They take any dtype, and keep the shape and the mask.

#include <optional>
#include <string>
#include <switchyard/array.hpp>
#include <switchyard/layer.hpp>
#include <switchyard/ops/reductions.hpp>

namespace switchyard::layers {

struct NormalizationOptions {
  /// The axes whose entries each have their own statistics; with `{}`, all values share them.
  ops::Axes axis = -1;
  /// Both or neither. They broadcast to the sizes of `axis`, and replace the weights and `adapt`.
  std::optional<Array> mean{};
  std::optional<Array> variance{};
  /// Undoes the normalization instead.
  bool invert = false;
  bool trainable = true;
  std::string name{};
};

/// (x - mean) / max(sqrt(variance), 1e-7), with statistics that training leaves alone.
class Normalization : public Layer {
 public:
  explicit Normalization(NormalizationOptions options = {});

  /// Sets the statistics to those of `data`, which has the input's shape, before or after the
  /// layer's first call. Throws if there are no values, or if the options gave statistics.
  void adapt(const Array& data) const;
};

struct RescalingOptions {
  Array offset = 0.0;
  bool trainable = true;
  std::string name{};
};

/// x * scale + offset, each a number or an array that broadcasts to the last axes.
class Rescaling : public Layer {
 public:
  explicit Rescaling(const Array& scale, RescalingOptions options = {});
};

}  // namespace switchyard::layers
