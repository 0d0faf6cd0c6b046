#pragma once
// Ops that slide a window over (rows, steps, channels) or (rows, height, width, channels).

#include "graph/node.hpp"

namespace switchyard::detail {

enum class Padding : std::uint8_t { valid, same, causal };

// One for each spatial axis. A sequence uses only the first.
using AxisPair = std::array<Index, 2>;

// The most that a stride, a dilation or a pool's size can be, which keeps offsets from overflowing.
inline constexpr Index largest_step = 1 << 20;

struct Sliding {
  Padding padding = Padding::valid;
  AxisPair strides{1, 1};
  AxisPair dilations{1, 1};
  // Zeros around a "valid" input, fewer than a window spans. Set by passes.
  AxisPair before{0, 0}, after{0, 0};
  bool may_give_nothing = false;  // As a stream's piece of no steps does. Set by passes.

  bool has_zeros() const { return before != AxisPair{0, 0} || after != AxisPair{0, 0}; }

  void fields(AttributeFields& f) {
    f.choice(padding, Padding::causal);
    for (Index& stride : strides) f(stride);
    for (Index& dilation : dilations) f(dilation);
  }
};

struct PoolingSpec {
  bool averages = false;
  Sliding sliding{};
  AxisPair size{1, 1};

  void fields(AttributeFields& f) {
    f(averages);
    sliding.fields(f);
    for (Index& side : size) f(side);
  }
};

// ops::conv and ops::max_pool with their settings already read, for what fused ops stand for.
Tensor convolution(const Tensor& x, const Tensor& kernel, const Sliding& sliding, Index groups = 1);
Tensor max_pooling(const Tensor& x, const AxisPair& size, const Sliding& sliding);

// Whether this is a convolution that multiplies each pixel by one matrix, and does no more.
bool is_pointwise_convolution(const Node& node);
// For the pass that fuses: if `node` is a max pooling that the convolution which made `x` can do on
// its way, the two as one op; otherwise undefined.
Tensor as_pooled_convolution(const Node& node, const Tensor& x);
// Likewise for a convolution, or a pooling, and the padding with zeros that made its first input.
Tensor as_padded_convolution(const Node& node, const Tensors& inputs);
Tensor as_padded_pooling(const Node& node, const Tensors& inputs);

}  // namespace switchyard::detail
