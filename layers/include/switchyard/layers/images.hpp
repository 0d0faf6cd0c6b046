#pragma once
// Layers that prepare (rows, height, width, channels). They take any dtype, give real numbers and
// drop the mask. The random ones draw for each image, and only in training.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <switchyard/layer.hpp>
#include <switchyard/layers/regularization.hpp>

namespace switchyard::layers {

/// As for `ops::image::resize`.
struct ResizingOptions {
  std::string interpolation = "bilinear";
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
  bool antialias = false;
  bool trainable = true;
  std::string name{};
};

class Resizing : public Layer {
 public:
  Resizing(std::int64_t height, std::int64_t width, ResizingOptions options = {});
};

/// An image that is too small is cut to the right proportions and enlarged.
class CenterCrop : public Layer {
 public:
  CenterCrop(std::int64_t height, std::int64_t width, LayerOptions options = {});
};

struct RandomCropOptions {
  /// Outside training, cuts images to the right proportions and resizes them, as Keras 2 does.
  /// Otherwise they pass whole, as in Keras 3, and so the output's height and width are free.
  bool resizes_in_prediction = false;
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// Takes the same window of all the images of a batch. Those that are too small are enlarged.
class RandomCrop : public Layer {
 public:
  RandomCrop(std::int64_t height, std::int64_t width, RandomCropOptions options = {});
};

/// `mode` may also be "horizontal" or "vertical".
class RandomFlip : public Layer {
 public:
  explicit RandomFlip(std::string mode = "horizontal_and_vertical", NoiseOptions options = {});
};

/// The range of a uniform draw: `{low, high}`, or `f` for `{-f, f}`.
struct Factor {
  Factor(double both) : low(-both), high(both) {}
  Factor(double from, double to) : low(from), high(to) {}

  double low, high;
};

struct WarpOptions {
  /// What lies outside the image. Or "constant", "wrap", "nearest".
  std::string fill_mode = "reflect";
  /// Or "nearest".
  std::string interpolation = "bilinear";
  std::optional<std::int64_t> seed{};
  double fill_value = 0;
  bool trainable = true;
  std::string name{};
};

/// By a share of a whole turn, counter-clockwise.
class RandomRotation : public Layer {
 public:
  explicit RandomRotation(Factor factor, WarpOptions options = {});
};

/// A positive factor zooms out. Without a `width_factor`, the proportions stay.
class RandomZoom : public Layer {
 public:
  explicit RandomZoom(Factor height_factor, std::optional<Factor> width_factor = {},
                      WarpOptions options = {});
};

/// By shares of the height and the width, down and to the right.
class RandomTranslation : public Layer {
 public:
  RandomTranslation(Factor height_factor, Factor width_factor, WarpOptions options = {});
};

struct ColorOptions {
  /// Results are clipped to it.
  std::array<double, 2> value_range{0, 255};
  std::optional<std::int64_t> seed{};
  bool trainable = true;
  std::string name{};
};

/// Adds a share of the value range.
class RandomBrightness : public Layer {
 public:
  explicit RandomBrightness(Factor factor, ColorOptions options = {});
};

/// Scales each channel around its mean, by between 1 - low and 1 + high. As in Keras 3, a negative
/// `low` counts as 0, so a single number only ever raises the contrast.
class RandomContrast : public Layer {
 public:
  explicit RandomContrast(Factor factor, ColorOptions options = {});
};

}  // namespace switchyard::layers
