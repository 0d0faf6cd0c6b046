#pragma once
// Tuned float32 batch normalization, with the activation and the max pooling after it. Each
// direction passes over x twice; with pooling, once.

#include "kernels/finisher.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {

// Multiplies negative values by `slope`, then applies the bounds. It never decreases. The gradient
// passes at the upper bound and not at the lower, and at zero it is `slope`.
struct Rectifier {
  float slope = 1;
  Bounds bounds{};

  bool operator==(const Rectifier&) const = default;
};

// Images whose whole pools lie side by side. Without pooling, each is one pixel.
struct Tiling {
  Index images, height = 1, width = 1, channels;
  Index pool_height = 1, pool_width = 1;

  bool pools() const { return pool_height * pool_width > 1; }
  Index pixels() const { return images * height * width; }
  Index pools_across() const { return width / pool_width; }
  // A band is a row of pools, counted over the batch. An image's last takes the rows left over.
  Index bands() const { return images * (height / pool_height); }
  Index first_pixel_of(Index band) const {
    const Index down = height / pool_height;
    return (band / down * height + band % down * pool_height) * width;
  }
};

// Normalizing and rectifying keep or reverse the order of a channel's values, so a pool's winner is
// known before the statistics are. Only the winners are then normalized.
struct BatchNormalizing {
  Tiling tiling;
  float epsilon;
  Rectifier rectifier{};
  const float *x, *gamma;
  const float* beta = nullptr;  // The gradient needs it only to rectify.
  float *mean, *variance;
  float* winners = nullptr;  // With pooling: each pool's x.
};

void tuned_batch_normalization(Kernel& k, const BatchNormalizing& n, float* y);

struct NormalizationGradients {
  float *x, *gamma, *beta;
};
// The gradient of x may overwrite an input of its size.
void tuned_batch_gradient(Kernel& k, const BatchNormalizing& n, const float* dy,
                          const NormalizationGradients& gradients);

}  // namespace switchyard::detail
