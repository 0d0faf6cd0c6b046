#pragma once
// What convolution and pooling share: their attributes, and where their windows fall.

#include "kernels/images/geometry.hpp"
#include "ops/images.hpp"

namespace switchyard::detail {

// ints are {the op's own, padding, two strides, two dilations, more of the op's own...}.
inline constexpr std::size_t after_sliding = 6;

inline Attributes sliding_attributes(Index first, const Sliding& s,
                                     std::initializer_list<Index> rest) {
  Attributes attributes{.ints = {first, static_cast<Index>(s.padding), s.strides[0], s.strides[1],
                                 s.dilations[0], s.dilations[1]}};
  for (const Index value : rest) attributes.ints.push_back(value);
  return attributes;
}

inline AxisPair read_steps(const Attributes& attributes, std::size_t first, std::string_view what) {
  const AxisPair pair{attributes.integer(first), attributes.integer(first + 1)};
  for (const Index step : pair)
    require(step >= 1 && step <= largest_step, "a {} cannot be {}", what, step);
  return pair;
}

inline Sliding read_sliding(const Attributes& attributes) {
  const Index padding = attributes.integer(1);
  require(padding >= 0 && padding <= static_cast<Index>(Padding::causal), "unknown padding {}",
          padding);
  return {static_cast<Padding>(padding), read_steps(attributes, 2, "stride"),
          read_steps(attributes, 4, "dilation")};
}

// 1 for sequences and 2 for images.
inline int spatial_rank(const Dims& x) {
  require(x.rank() == 3 || x.rank() == 4, "needs 3 or 4 axes, got shape {}", x);
  return x.rank() - 2;
}

// Padding that centres the windows; an odd cell of it goes at the end.
inline Index centring_padding(const Window& w) {
  return std::max<Index>(w.reach(w.output) - w.input, 0) / 2;
}

// The window along spatial `axis` of `x`. Its output is unknown if its input is.
inline Window slide(const Dims& x, int axis, Index size, const Sliding& s) {
  if (axis >= spatial_rank(x)) return {};
  Window w{x[axis + 1], unknown_size, size, s.strides[axis], s.dilations[axis]};
  if (w.input < 0) return w;
  if (s.padding == Padding::valid) {
    require(w.input >= w.extent(), "a window of {} does not fit axis {} of shape {}", w.extent(),
            axis + 1, x);
    w.output = (w.input - w.extent()) / w.stride + 1;
  } else {
    w.output = ceil_div(w.input, w.stride);
    w.before = s.padding == Padding::causal ? w.extent() - 1 : centring_padding(w);
  }
  return w;
}

// The shape of `x` with other sizes after the first axis.
inline Dims image_shape(const Dims& x, Index height, Index width, Index channels) {
  return x.rank() == 3 ? Dims{x[0], height, channels} : Dims{x[0], height, width, channels};
}

// The size of the pools, if `node` takes maxima of whole pools that lie side by side.
std::optional<AxisPair> tiling_max_pool(const Node& node);

}  // namespace switchyard::detail
