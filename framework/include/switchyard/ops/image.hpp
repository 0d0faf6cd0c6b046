#pragma once

#include <string>
#include <switchyard/ops/arrays.hpp>

namespace switchyard::ops::image {

struct ResizeOptions {
  /// Or "nearest", "bicubic", "lanczos3", "lanczos5", "area".
  std::string interpolation = "bilinear";
  /// When shrinking, each output blends all the pixels that it covers.
  bool antialias = false;
  /// First cuts or pads the image, around its centre, to the proportions of the result.
  bool crop_to_aspect_ratio = false;
  bool pad_to_aspect_ratio = false;
  double fill_value = 0;
};

/// `images` is (rows, height, width, channels), or one image. Only "nearest" keeps integers.
Tensor resize(const Tensor& images, const Extent& height, const Extent& width,
              const ResizeOptions& options = {});

}  // namespace switchyard::ops::image
