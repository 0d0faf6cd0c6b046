#pragma once
// The sizes of a convolution or a pooling. Data is (images, height, width, channels), and a
// sequence is an image of width 1.

#include "kernels/vector_math.hpp"

namespace switchyard::detail {

// A window that slides along one axis.
struct Window {
  Index input = 1, output = 1;
  Index size = 1, stride = 1, dilation = 1;
  Index before = 0;  // Cells of padding in front.

  Index extent() const { return (size - 1) * dilation + 1; }
  // How many cells, padding included, lie under `outputs` adjacent windows.
  Index reach(Index outputs) const { return (outputs - 1) * stride + extent(); }
  Index position(Index at, Index tap) const { return at * stride + tap * dilation - before; }
  // Whether each input is under exactly one window.
  bool tiles() const {
    return size == stride && dilation == 1 && before == 0 && input == output * size;
  }
  bool contains(Index position) const { return position >= 0 && position < input; }
  bool operator==(const Window& other) const = default;
};

// Weights are (vertical.size, horizontal.size, channels / groups, filters).
struct Convolution {
  Index images = 0, channels = 0, filters = 0, groups = 1;
  Window vertical{}, horizontal{};
  FusedActivation activation = FusedActivation::none;
  // Of each such pool of outputs, only the greatest is kept. The windows' outputs are multiples.
  Index pool_height = 1, pool_width = 1;

  Index taps() const { return vertical.size * horizontal.size; }
  Index group_channels() const { return channels / groups; }
  Index group_filters() const { return filters / groups; }
  // The terms of one output.
  Index depth() const { return taps() * group_channels(); }
  Index pixels() const { return images * vertical.output * horizontal.output; }
  Index image_size() const { return vertical.input * horizontal.input * channels; }
  bool tiles() const { return vertical.tiles() && horizontal.tiles(); }
  Index pool_area() const { return pool_height * pool_width; }
  bool is_depthwise() const { return groups > 1 && groups == channels && groups == filters; }
  bool operator==(const Convolution& other) const = default;
};

// A pooled convolution notes which output of each pool won, in rows of whole vectors.
constexpr Index choices_stride(Index filters) { return round_up(filters, widest_vector); }

struct Pooling {
  Index images = 0, channels = 0;
  Window vertical{}, horizontal{};
  bool averages = false;
  bool pads_with_zeros = false;  // Otherwise padding does not count.

  // The input pixels under one window, without the padding.
  struct Patch {
    Index first;  // The offset of its first value.
    Index height, width;
    bool starts_in_padding;
  };
  Patch patch(Index image, Index row, Index column) const {
    const Index top = std::max<Index>(vertical.position(row, 0), 0);
    const Index left = std::max<Index>(horizontal.position(column, 0), 0);
    return {((image * vertical.input + top) * horizontal.input + left) * channels,
            std::min(vertical.position(row, vertical.size), vertical.input) - top,
            std::min(horizontal.position(column, horizontal.size), horizontal.input) - left,
            vertical.position(row, 0) < 0 || horizontal.position(column, 0) < 0};
  }
  // How many values a window holds.
  Index count(const Patch& patch) const {
    return pads_with_zeros ? vertical.size * horizontal.size : patch.height * patch.width;
  }
  Index image_size() const { return vertical.input * horizontal.input * channels; }
};

}  // namespace switchyard::detail
