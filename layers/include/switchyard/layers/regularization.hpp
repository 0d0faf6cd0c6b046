#pragma once
// Layers that act only in training. All keep the shape and the mask.

#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/layer.hpp>

namespace switchyard::layers {

struct DropoutOptions {
  /// The shape of the draw, which broadcasts to the input. None stands for the input's size.
  std::optional<Shape> noise_shape{};
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// In training, zeroes a share `rate`, in [0, 1), of the values and scales up the rest.
class Dropout : public Layer {
 public:
  explicit Dropout(double rate, DropoutOptions options = {});
};

struct NoiseOptions {
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// Adds normal noise. `stddev` is in [0, 1], as Keras requires.
class GaussianNoise : public Layer {
 public:
  explicit GaussianNoise(double stddev, NoiseOptions options = {});
};

/// Multiplies by normal noise of mean 1 and variance rate / (1 - rate). `rate` is in [0, 1).
class GaussianDropout : public Layer {
 public:
  explicit GaussianDropout(double rate, NoiseOptions options = {});
};

/// Dropout of whole channels of (rows, steps, channels). `rate` is in [0, 1).
class SpatialDropout1D : public Layer {
 public:
  explicit SpatialDropout1D(double rate, NoiseOptions options = {});
};

/// Dropout of whole channels of (rows, height, width, channels). `rate` is in [0, 1).
class SpatialDropout2D : public Layer {
 public:
  explicit SpatialDropout2D(double rate, NoiseOptions options = {});
};

struct ActivityRegularizationOptions {
  double l1 = 0;
  double l2 = 0;
  bool trainable = true;
  std::string name{};
};

/// Passes x on, and adds (l1 * sum|x| + l2 * sum(x^2)) / rows to the loss.
class ActivityRegularization : public Layer {
 public:
  explicit ActivityRegularization(ActivityRegularizationOptions options = {});
};

class SpatialDropout3D : public Layer {
 public:
  explicit SpatialDropout3D(double rate, NoiseOptions options = {});
};

/// Dropout that keeps the mean and the variance of what selu gives.
class AlphaDropout : public Layer {
 public:
  explicit AlphaDropout(double rate, DropoutOptions options = {});
};

}  // namespace switchyard::layers
