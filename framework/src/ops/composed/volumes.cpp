#include "ops/composed/volumes.hpp"

#include "ops/composed/axes.hpp"
#include "ops/composed/entries.hpp"

namespace switchyard::detail {
namespace {

using ops::PerAxis;

// A setting's part for the depth, and its part for each frame.
struct Parts {
  Parts(std::string_view name, const PerAxis& setting) : depth(setting), frame(setting) {
    if (setting.list.size() <= 1) return;
    require(setting.list.size() == 3, "{} has {} numbers, for 3 spatial axes", name,
            setting.list.size());
    depth = setting.list[0];
    frame = {setting.list[1], setting.list[2]};
  }

  PerAxis depth, frame;
};

template <class Action>
Tensor on_each_frame(const Tensor& x, const Action& action) {
  const Tensor y = action(steps_as_rows(x));
  ops::Extents shape = extents_of(y);
  shape[0] = dim(x, 1);
  shape.insert(shape.begin(), dim(x, 0));
  return ops::reshape(y, shape);
}

// `along_depth` is the op on sequences. Run on the frames' numbers with a kernel that copies each
// tap to a channel of its own, it tells which frame that tap reads, and 0 for padding.
template <class AlongDepth, class OnFrames>
Tensor sum_of_taps(const Tensor& x, const Tensor& kernel, bool is_transposed,
                   const AlongDepth& along_depth, const OnFrames& on_frames) {
  const Dims& sizes = dims_of(kernel);
  require(sizes.rank() == 5 && sizes.known() && sizes.size() > 0,
          "a kernel of shape {} does not suit an input of shape {}", sizes, dims_of(x));
  const Tensor numbers = ops::reshape(ops::cast(ops::arange(dim(x, 1)) + 1, float64), {1, -1, 1});
  const Tensor copying = ops::one_hot(ops::arange(sizes[0]), sizes[0], float64);
  const Tensor sources = ops::squeeze(
      ops::cast(ops::round(along_depth(numbers, ops::expand_dims(copying, is_transposed ? 2 : 1))),
                int32),
      0);
  const Tensor padded = ops::pad(x, {{0, 0}, {1, 0}, {0, 0}, {0, 0}, {0, 0}});
  Tensor sum;
  for (Index tap = 0; tap < sizes[0]; ++tap) {
    const Tensor term =
        on_each_frame(ops::take(padded, ops::take(sources, tap, 1), 1),
                      [&](const Tensor& f) { return on_frames(f, ops::take(kernel, tap, 0)); });
    sum = sum.defined() ? sum + term : term;
  }
  return sum;
}

}  // namespace

Tensor conv_volume(const Tensor& x, const Tensor& kernel, const PerAxis& strides,
                   const std::string& padding, const PerAxis& dilation_rate) {
  const Parts step("strides", strides), gap("dilation_rate", dilation_rate);
  if (dims_of(kernel).rank() == 5 && dims_of(kernel)[0] == 1 &&
      step.depth.list == std::vector<Index>{1}) {
    return on_each_frame(x, [&](const Tensor& f) {
      return ops::conv(f, ops::take(kernel, 0, 0), step.frame, padding, gap.frame);
    });
  }
  return sum_of_taps(
      x, kernel, false,
      [&](const Tensor& s, const Tensor& k) {
        return ops::conv(s, k, step.depth, padding, gap.depth);
      },
      [&](const Tensor& f, const Tensor& k) {
        return ops::conv(f, k, step.frame, padding, gap.frame);
      });
}

Tensor conv_transpose_volume(const Tensor& x, const Tensor& kernel, const PerAxis& strides,
                             const std::string& padding, const PerAxis& output_padding,
                             const PerAxis& dilation_rate) {
  const Parts step("strides", strides), gap("dilation_rate", dilation_rate);
  const Parts extra("output_padding", output_padding);
  return sum_of_taps(
      x, kernel, true,
      [&](const Tensor& s, const Tensor& k) {
        return ops::conv_transpose(s, k, step.depth, padding, extra.depth, gap.depth);
      },
      [&](const Tensor& f, const Tensor& k) {
        return ops::conv_transpose(f, k, step.frame, padding, extra.frame, gap.frame);
      });
}

Tensor pool_volume(decltype(&ops::max_pool) pool, const Tensor& x, const PerAxis& size,
                   const PerAxis& strides, const std::string& padding) {
  const Parts side("pool_size", size), step("strides", strides);
  const Tensor y =
      on_each_frame(x, [&](const Tensor& f) { return pool(f, side.frame, step.frame, padding); });
  const Tensor steps = ops::reshape(y, {dim(y, 0), dim(y, 1), dim(y, 2) * dim(y, 3) * dim(y, 4)});
  const Tensor pooled = pool(steps, side.depth, step.depth, padding);
  ops::Extents shape = extents_of(y);
  shape[1] = dim(pooled, 1);
  return ops::reshape(pooled, shape);
}

}  // namespace switchyard::detail
