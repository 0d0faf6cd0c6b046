// Convolution and pooling. ONNX wants the channels first, and engines cancel the transpositions
// between layers. ONNX Runtime has these for float32, so float64 passes through that.
#include <limits>
#include <switchyard/ops.hpp>

#include "onnx/table.hpp"
#include "ops/convolution.hpp"

namespace switchyard::detail::to_onnx {
namespace {

Wire channels_first(Call& c) {
  const bool is_sequence = spatial_rank(c.shape()) == 1;
  return transposed(c.b, cast(c.b, c.in[0], float32),
                    is_sequence ? std::vector<Index>{0, 2, 1} : std::vector<Index>{0, 3, 1, 2});
}

Wire channels_last(Call& c, Wire y) {
  const bool is_sequence = spatial_rank(c.shape()) == 1;
  const auto axes = is_sequence ? std::vector<Index>{0, 2, 1} : std::vector<Index>{0, 2, 3, 1};
  return cast(c.b, transposed(c.b, y, axes), c.result_dtype());
}

// A kernel's last two axes go to the front in reverse, also for a transposed convolution.
Wire filters_first(Call& c) {
  const auto axes = c.shape(1).rank() == 3 ? std::vector{2, 1, 0} : std::vector{3, 2, 0, 1};
  return c.compose_one(ops::cast(ops::transpose(c.node.inputs[1], axes), float32));
}

std::vector<Index> for_each_axis(const Call& c, const AxisPair& pair) {
  return {pair.begin(), pair.begin() + spatial_rank(c.shape())};
}

// The padding around the windows of one op.
class Margins {
 public:
  Margins(const Call& c, const AxisPair& size, const Sliding& sliding)
      : b_(c.b), rank_(spatial_rank(c.shape())), fixed_(2 * rank_) {
    for (int axis = 0; axis < rank_; ++axis) {
      Dims shape = c.shape();
      const bool is_free = shape[axis + 1] < 0;
      // Unless it varies, a free axis is padded as one that has room for a single window.
      if (is_free) shape[axis + 1] = (size[axis] - 1) * sliding.dilations[axis] + 1;
      const Window& w = windows_.emplace_back(slide(shape, axis, size[axis], sliding));
      varies_ |= is_free && sliding.padding == Padding::same && w.stride > 1 && w.size > 1;
      fixed_[axis] = w.before;
      fixed_[rank_ + axis] = sliding.padding == Padding::valid
                                 ? sliding.after[axis]
                                 : std::max<Index>(w.reach(w.output) - w.input - w.before, 0);
    }
  }

  // Whether it depends on a free size.
  bool varies() const { return varies_; }

  // What `pads` must add to the result of `around`.
  std::vector<Index> setting() const { return varies_ ? std::vector<Index>(2 * rank_) : fixed_; }

  // `x` has its channels first.
  Wire around(Wire x, double value) const {
    if (!varies_) return x;
    const Wire none = b_.number(0, int64);
    Wires widths(2 * (rank_ + 2), none);
    for (int axis = 0; axis < rank_; ++axis) {
      const Wire stride = b_.number(windows_[axis].stride, int64);
      const Wire last = b_.op("Mod", {b_.op("Sub", {size_along(b_, x, axis + 2), 1}), stride});
      const Wire lacking = b_.op("Sub", {b_.number(windows_[axis].extent() - 1, int64), last});
      const Wire total = extreme_of(b_, lacking, none, true);
      widths[axis + 2] = b_.op("Div", {total, 2});
      widths[rank_ + axis + 4] = b_.op("Sub", {total, widths[axis + 2]});
    }
    return b_.op("Pad", {x, vector_of(b_, widths), value});
  }

 private:
  Builder& b_;
  int rank_;
  std::vector<Window> windows_;
  std::vector<Index> fixed_;
  bool varies_ = false;
};

Wires write_convolution(Call& c) {
  const auto& spec = c.attributes<ConvolutionSpec>();
  if (c.in.size() > 2 || spec.activation != FusedActivation::none) return write_decomposed(c);
  const AxisPair size{c.shape(1)[0], c.shape(1)[1]};
  const Margins margins(c, size, spec.sliding);
  const Wire y = c.b.op("Conv", {margins.around(channels_first(c), 0), filters_first(c)},
                        {{"kernel_shape", for_each_axis(c, size)},
                         {"strides", for_each_axis(c, spec.sliding.strides)},
                         {"dilations", for_each_axis(c, spec.sliding.dilations)},
                         {"pads", margins.setting()},
                         {"group", spec.groups}});
  return {channels_last(c, y)};
}

// What is cut from the whole spread of the windows does not depend on the input's size, so the op's
// own shape rule tells it for one pixel.
Wire write_transposed_convolution(Call& c) {
  const Sliding& sliding = c.attributes<TransposedSpec>().sliding;
  const int rank = spatial_rank(c.shape());
  const Tensor pixel =
      make_placeholder({c.result_dtype(), image_shape(c.shape(), 1, 1, c.shape().back())});
  const Dims spread = dims_of(apply(*c.node.op, {pixel, c.node.inputs[1]}, c.node.attributes));
  std::vector<Index> cuts(2 * rank), extra(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const Window w{spread[axis + 1], 1, c.shape(1)[axis], 1, sliding.dilations[axis]};
    cuts[axis] = sliding.padding == Padding::same ? centring_padding(w) : 0;
    const Index behind = w.extent() - w.input - cuts[axis];
    (behind >= 0 ? cuts[rank + axis] : extra[axis]) = std::abs(behind);
  }
  return channels_last(c, c.b.op("ConvTranspose", {channels_first(c), filters_first(c)},
                                 {{"strides", for_each_axis(c, sliding.strides)},
                                  {"dilations", for_each_axis(c, sliding.dilations)},
                                  {"pads", cuts},
                                  {"output_padding", extra}}));
}

// Whether `x` comes from a pad with no convolution between. An engine might drop other ops.
bool may_be_padded(Tensor x) {
  while (node_of(x).op->name != "pad") {
    const Node& node = node_of(x);
    const auto varying = std::ranges::find_if(
        node.inputs, [](const Tensor& input) { return !node_of(input).known; });
    if (varying == node.inputs.end() || node.op->name == "convolution") return false;
    x = Tensor(*varying);
  }
  return true;
}

Wire write_pooling(Call& c) {
  Builder& b = c.b;
  const auto& spec = c.attributes<PoolingSpec>();
  require(!spec.sliding.has_zeros(), "its padding was fused into it");
  const Margins margins(c, spec.size, spec.sliding);
  constexpr double lowest = -std::numeric_limits<double>::infinity();
  const auto pool = [&](Wire x) {
    const double padding = spec.averages ? 0 : lowest;
    return b.op(spec.averages ? "AveragePool" : "MaxPool", {margins.around(x, padding)},
                {{"kernel_shape", for_each_axis(c, spec.size)},
                 {"strides", for_each_axis(c, spec.sliding.strides)},
                 {"pads", margins.setting()}});
  };
  Wire x = channels_first(c);
  // ONNX Runtime would take zeros of a Pad for the pooling's own padding, which does not count.
  if (may_be_padded(c.node.inputs[0])) x = b.op("Max", {x, lowest});
  if (!spec.averages || !margins.varies()) return channels_last(c, pool(x));
  // Padding does not count in an average.
  const Wire plane = joined(b, {b.list({1, 1}), shape_of(b, x, 2)});
  const Wire share = pool(b.op("Expand", {b.number(1, float32), plane}));
  return channels_last(c, b.op("Div", {pool(x), share}));
}

}  // namespace

Entries window_writers() {
  return {{"convolution", write_convolution},
          {"transposed_convolution", write_transposed_convolution},
          {"pooling", write_pooling}};
}

}  // namespace switchyard::detail::to_onnx
