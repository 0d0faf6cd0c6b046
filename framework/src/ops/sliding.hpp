#pragma once
// What convolution and pooling share: where their windows fall.

#include <optional>
#include <switchyard/ops/windows.hpp>

#include "kernels/images/geometry.hpp"
#include "ops/images.hpp"
#include "ops/slicing.hpp"

namespace switchyard::detail {

inline void check_steps(const AxisPair& steps, std::string_view what) {
  for (const Index step : steps)
    require(step >= 1 && step <= largest_step, "a {} cannot be {}", what, step);
}

inline void check_sliding(const Sliding& sliding) {
  check_steps(sliding.strides, "stride");
  check_steps(sliding.dilations, "dilation");
}

// 1 for sequences and 2 for images.
inline int spatial_rank(const Dims& x) {
  require(x.rank() == 3 || x.rank() == 4, "needs 3 or 4 axes, got shape {}", x);
  return x.rank() - 2;
}

inline AxisPair pair_of(std::string_view name, const ops::PerAxis& setting, int rank) {
  const std::vector<std::int64_t>& list = setting.list;
  require(list.size() == 1 || std::ssize(list) == rank, "{} has {} numbers, for {} spatial axes",
          name, list.size(), rank);
  return {list[0], rank == 1 ? 1 : list.back()};
}

inline Sliding sliding_of(int rank, const ops::PerAxis& strides, const std::string& padding,
                          const ops::PerAxis& dilation_rate = 1) {
  if (padding != "valid" && padding != "same" && padding != "causal")
    fail_unknown("padding", padding, {"valid", "same", "causal"});
  return {padding == "valid"  ? Padding::valid
          : padding == "same" ? Padding::same
                              : Padding::causal,
          pair_of("strides", strides, rank), pair_of("dilation_rate", dilation_rate, rank)};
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
    const Index padded = s.before[axis] + w.input + s.after[axis];
    require(padded >= w.extent() || s.may_give_nothing,
            "a window of {} does not fit axis {} of shape {}", w.extent(), axis + 1, x);
    w.output = padded < w.extent() ? 0 : (padded - w.extent()) / w.stride + 1;
    w.before = s.before[axis];
  } else {
    w.output = ceil_div(w.input, w.stride);
    w.before = s.padding == Padding::causal ? w.extent() - 1 : centring_padding(w);
  }
  return w;
}

// If `x` is padded with zeros that windows of `size` can supply themselves, how they then slide.
inline std::optional<Sliding> with_padding_of(const Tensor& x, const AxisPair& size, Sliding s) {
  const PadSpec* pad = zero_padding_of(node_of(x));
  if (pad == nullptr || s.padding != Padding::valid || s.has_zeros()) return {};
  const auto rank = std::ssize(pad->axes);
  if (rank != 3 && rank != 4) return {};
  for (const PadSpec::Widths& widths : {pad->axes.front(), pad->axes.back()}) {
    if (widths.before + widths.after > 0) return {};
  }
  for (int axis = 0; axis < rank - 2; ++axis) {
    const auto [before, after] = pad->axes[axis + 1];
    if (std::max(before, after) > (size[axis] - 1) * s.dilations[axis]) return {};
    s.before[axis] = before;
    s.after[axis] = after;
  }
  return s;
}

// The shape of `x` with other sizes after the first axis.
inline Dims image_shape(const Dims& x, Index height, Index width, Index channels) {
  return x.rank() == 3 ? Dims{x[0], height, channels} : Dims{x[0], height, width, channels};
}

// The size of the pools, if `node` takes maxima of whole pools that lie side by side.
std::optional<AxisPair> tiling_max_pool(const Node& node);

}  // namespace switchyard::detail
