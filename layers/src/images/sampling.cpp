#include "images/sampling.hpp"

#include "base/shapes.hpp"

namespace switchyard::detail {
namespace {

// A pixel's position along one axis, and its share in the result.
struct Tap {
  Tensor position, share;
};

Tensor brought_inside(const Tensor& position, const Tensor& length, const std::string& fill_mode) {
  if (fill_mode == "wrap") return ops::mod(position, length);
  if (fill_mode != "reflect") return ops::clip(position, 0, length - 1);
  const Tensor phase = ops::mod(position, 2 * length);
  return ops::minimum(phase, 2 * length - 1 - phase);
}

std::vector<Tap> taps_around(const Tensor& place, const Tensor& length,
                             const layers::WarpOptions& options) {
  const bool blends = options.interpolation == "bilinear";
  const Tensor lower = ops::floor(blends ? place : place + 0.5);
  const Tensor first = ops::cast(lower, int32);
  std::vector<Tap> taps{{first, blends ? 1 - (place - lower) : ops::ones({}, place.dtype())}};
  if (blends) taps.push_back({first + 1, place - lower});
  for (auto& [position, share] : taps) {
    if (options.fill_mode == "constant")
      share = ops::where((position >= 0) & (position < length), share, 0);
    position = brought_inside(position, length, options.fill_mode);
  }
  return taps;
}

}  // namespace

void check_warp_options(const layers::WarpOptions& options) {
  position_among("fill_mode", options.fill_mode, {"reflect", "constant", "wrap", "nearest"});
  position_among("interpolation", options.interpolation, {"bilinear", "nearest"});
}

Tensor sample_images(const Tensor& images, const Tensor& down, const Tensor& across,
                     const layers::WarpOptions& options) {
  const Tensor height = dim(images, 1), width = dim(images, 2);
  // Shares that fall outside then count for the fill value.
  const double outside = options.fill_mode == "constant" ? options.fill_value : 0;
  const Tensor pixels =
      ops::reshape(images - outside, {dim(images, 0), height * width, dim(images, 3)});
  const std::vector<Tap> columns = taps_around(across, width, options);
  Tensor sum = ops::full({}, outside, images.dtype());
  for (const Tap& line : taps_around(down, height, options)) {
    for (const Tap& column : columns) {
      const Tensor places = ops::reshape(line.position * width + column.position,
                                         {dim(images, 0), height * width, 1});
      const Tensor taken =
          ops::reshape(ops::take_along_axis(pixels, places, 1), extents_of(images));
      sum = sum + taken * ops::expand_dims(line.share * column.share, -1);
    }
  }
  return sum;
}

}  // namespace switchyard::detail
