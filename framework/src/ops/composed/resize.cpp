// Resizing images, one axis after the other. Each output is a weighted sum of a few pixels, and
// the weights fold to constants where the sizes are fixed.
#include "ops/composed/resize.hpp"

#include <numbers>

#include "ops/composed/entries.hpp"

namespace switchyard {
namespace detail {
namespace {

using ops::image::ResizeOptions;

struct Filter {
  std::string_view name;
  double radius;
  Tensor (*weight)(const Tensor& distance);  // Within the radius.
};

Tensor keys_cubic(const Tensor& d) {
  return ops::where(d < 1, (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2);
}

template <int lobes>
Tensor lanczos(const Tensor& d) {
  const Tensor angle = ops::maximum(d, 1e-9) * std::numbers::pi;
  return lobes * ops::sin(angle) * ops::sin(angle / lobes) / ops::square(angle);
}

// The first two have rules of their own.
constexpr std::array filters{Filter{"nearest", 0, nullptr},
                             Filter{"area", 0, nullptr},
                             Filter{"bilinear", 1, [](const Tensor& d) { return 1 - d; }},
                             Filter{"bicubic", 2, keys_cubic},
                             Filter{"lanczos3", 3, lanczos<3>},
                             Filter{"lanczos5", 5, lanczos<5>}};

const Filter& filter_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Filter& filter : filters) {
    if (filter.name == name) return filter;
    names.emplace_back(filter.name);
  }
  fail_unknown("interpolation", name, names);
}

Tensor exact(const Tensor& x) { return ops::cast(x, float64); }
Tensor rounded_down(const Tensor& x) { return ops::cast(ops::floor(x), int32); }

// Pixel i covers [i, i + 1).
Tensor resize_axis(const Tensor& x, int axis, const Tensor& count, const ResizeOptions& options) {
  const Filter& filter = filter_named(options.interpolation);
  const Tensor length = dim(x, axis);
  const Tensor centres = (exact(ops::arange(count)) + 0.5) * exact(length) / exact(count);
  if (filter.name == "nearest") return ops::take(x, rounded_down(centres), axis);

  const Tensor scale = exact(length) / exact(count);
  const Tensor spread = options.antialias ? ops::maximum(scale, 1) : ops::ones({}, float64);
  const Tensor reach = filter.name == "area" ? (scale + 1) / 2 : spread * filter.radius;
  const Tensor taps = ops::expand_dims(rounded_down(centres - reach + 0.5), 1) +
                      ops::arange(ops::cast(ops::ceil(2 * reach), int32));
  const Tensor distance = ops::abs(exact(taps) + 0.5 - ops::expand_dims(centres, 1));
  Tensor weights = filter.name == "area" ? ops::minimum(reach - distance, ops::minimum(scale, 1))
                                         : filter.weight(distance / spread);
  weights = ops::where((distance < reach) & (taps >= 0) & (taps < length), weights, 0);
  weights = cast_to(weights / ops::sum(weights, 1, true), x.dtype());
  const Tensor pixels = ops::take(x, ops::clip(taps, 0, length - 1), axis);
  return ops::sum(pixels * ending_at_axis(weights, axis, x.rank()), axis + 1);
}

// `fitting` is the length at which this axis has the wanted proportion to the other.
Tensor fit_axis(const Tensor& x, int axis, const Tensor& fitting, const ResizeOptions& options) {
  const Tensor length = dim(x, axis);
  if (options.crop_to_aspect_ratio) {
    const Tensor kept = ops::maximum(ops::minimum(length, fitting), 1);
    return take_run(x, axis, ops::floor_divide(length - kept, 2), kept);
  }
  const Tensor margin = ops::floor_divide(ops::maximum(fitting - length, 0), 2);
  const Tensor place = ops::arange(length + 2 * margin) - margin;
  return ops::where(ending_at_axis((place >= 0) & (place < length), axis, x.rank()),
                    ops::take(x, ops::clip(place, 0, length - 1), axis),
                    ops::full({}, options.fill_value, x.dtype()));
}

}  // namespace

void check_resize_options(const ResizeOptions& options) {
  (void)filter_named(options.interpolation);
  require(!options.crop_to_aspect_ratio || !options.pad_to_aspect_ratio,
          "cannot both crop and pad to the aspect ratio");
}

}  // namespace detail

using namespace detail;

Tensor ops::image::resize(const Tensor& images, const Extent& height, const Extent& width,
                          const ResizeOptions& options) {
  return in_context("resize", [&] {
    check_resize_options(options);
    require(images.rank() == 3 || images.rank() == 4,
            "needs (rows, height, width, channels) or one image, got {}", dims_of(images));
    for (const Extent* size : {&height, &width}) {
      require(parts_of(*size).tensor.defined() || parts_of(*size).fixed > 0, "a size cannot be {}",
              parts_of(*size).fixed);
    }
    const int first = images.rank() - 3;
    const std::array sizes{tensor_of(height), tensor_of(width)};
    Tensor y = options.interpolation == "nearest" ? images : as_real(images);
    if (options.crop_to_aspect_ratio || options.pad_to_aspect_ratio) {
      for (const int i : {0, 1}) {
        const Tensor other = cast(dim(images, first + 1 - i), int64);
        y = fit_axis(y, first + i, cast(floor_divide(other * sizes[i], sizes[1 - i]), int32),
                     options);
      }
    }
    for (const int i : {0, 1}) y = resize_axis(y, first + i, sizes[i], options);
    return y;
  });
}

}  // namespace switchyard
