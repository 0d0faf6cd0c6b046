// Cutting tensors apart and joining them.
#include "ops/slicing.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "kernels/strided.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// Part of a tensor, as strides from an offset.
struct SliceWindow {
  Dims shape;
  Dims strides;
  Index offset = 0;
};

SliceWindow window_of(const Dims& shape, const SliceSpec& spec) {
  SliceWindow window{shape, shape.known() ? shape.strides() : Dims::filled(shape.rank(), 0)};
  for (const SliceSpec::Cut& cut : spec.cuts) {
    const int axis = shape.axis(cut.axis);
    const Index length = window.shape[axis];
    require(cut.step != 0, "a step cannot be 0");
    if (length < 0) {
      const bool is_whole = !cut.start && !cut.stop && (cut.step == 1 || cut.step == -1);
      if (!is_whole) window.shape[axis] = unknown_size;
      continue;
    }
    const Index step = std::clamp(cut.step, -length - 1, length + 1);
    const Index low = step > 0 ? 0 : -1;
    const Index high = length + low;
    const auto bound = [&](const std::optional<Index>& given, Index otherwise) {
      return given ? std::clamp(*given < 0 ? *given + length : *given, low, high) : otherwise;
    };
    const Index start = bound(cut.start, step > 0 ? low : high);
    const Index span = bound(cut.stop, step > 0 ? high : low) - start;
    window.shape[axis] =
        std::max<Index>(0, step > 0 ? ceil_div(span, step) : ceil_div(-span, -step));
    if (window.shape[axis] > 0) window.offset += start * window.strides[axis];
    window.strides[axis] *= window.shape[axis] > 1 ? step : 0;
  }
  return window;
}

void read_window(const Kernel& k, const Value& whole, const SliceWindow& window,
                 const Value& part) {
  const Index bytes = bytes_of(part.dtype);
  copy_strided({window.shape, as_bytes(whole.data) + window.offset * bytes, window.strides,
                part.data, window.shape.strides(), bytes},
               k.tuned());
}

void write_window(const Kernel& k, const Value& part, const SliceWindow& window,
                  const Value& whole) {
  const Index bytes = bytes_of(part.dtype);
  copy_strided({window.shape, part.data, window.shape.strides(),
                as_bytes(whole.data) + window.offset * bytes, window.strides, bytes},
               k.tuned());
}

bool spares_first_axis(const Node& node) {
  return std::ranges::none_of(node.attributes.as<SliceSpec>().cuts, [&](const SliceSpec::Cut& cut) {
    return dims_of(node.inputs[0]).axis(cut.axis) == 0;
  });
}

extern const OpDef slice_op;

constinit const OpDef slice_gradient_op{
    .name = "slice_gradient",
    .min_inputs = 2,
    .flags = is_internal,
    .first_shape_only = 1,
    .infer =
        [](Inference& in) {
          in.outputs[0].shape = in.shape(1);
          require(compatible(in.shape(0), window_of(in.shape(1), in.attributes<SliceSpec>()).shape),
                  "shape {} is not that of the slice", in.shape(0));
        },
    .kernel =
        [](Kernel& k) {
          zero_bytes(k.out(0).data, k.out(0).bytes());
          write_window(k, k.in(0), window_of(k.out(0).shape, k.attributes<SliceSpec>()), k.out(0));
        },
    .gradient = [](const Backward& b) { return Tensors{apply(slice_op, {b.dy()}, b.settings)}; },
    .row_wise = spares_first_axis};

constinit const OpDef slice_op{
    .name = "slice",
    .saved = &saved_as<SliceSpec>,
    .infer =
        [](Inference& in) {
          in.outputs[0].shape = window_of(in.shape(0), in.attributes<SliceSpec>()).shape;
        },
    .kernel =
        [](Kernel& k) {
          read_window(k, k.in(0), window_of(k.in(0).shape, k.attributes<SliceSpec>()), k.out(0));
        },
    .gradient =
        [](const Backward& b) {
          return Tensors{apply(slice_gradient_op, {b.dy(), b.x()}, b.settings)};
        },
    .row_wise = spares_first_axis};

// The second input is the value.
void infer_pad(Inference& in) {
  in.need_same_dtype(0, 2);
  Dims shape = in.shape(0);
  const auto& axes = in.attributes<PadSpec>().axes;
  require(std::ssize(axes) == shape.rank() && in.shape(1).rank() == 0,
          "needs two widths for each axis of shape {}", shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto [before, after] = axes[axis];
    for (const Index width : {before, after})
      require(width >= 0 && width < any_count, "a width cannot be {}", width);
    Index& size = shape[axis];
    if (before + after > 0) size = size < 0 ? unknown_size : size + before + after;
  }
  in.outputs[0].shape = shape;
}

void pad_kernel(Kernel& k) {
  const Value& y = k.out(0);
  copy_strided({{y.size}, k.in(1).data, {0}, y.data, {1}, bytes_of(y.dtype)}, k.tuned());
  SliceWindow window{k.in(0).shape, y.shape.strides()};
  for (int axis = 0; axis < y.shape.rank(); ++axis)
    window.offset += k.attributes<PadSpec>().axes[axis].before * window.strides[axis];
  write_window(k, k.in(0), window, y);
}

Tensors pad_gradient(const Backward& b) {
  std::vector<ops::Range> ranges;
  for (const auto& [before, after] : b.attributes<PadSpec>().axes) {
    ops::Range& range = ranges.emplace_back();
    if (before > 0) range.start = before;
    if (after > 0) range.stop = -after;
  }
  return {reshape_like(ops::slice(b.dy(), ranges), b.x())};
}

constinit const OpDef pad_op{.name = "pad",
                             .min_inputs = 2,
                             .saved = &saved_as<PadSpec>,
                             .infer = infer_pad,
                             .kernel = pad_kernel,
                             .gradient = pad_gradient,
                             .row_wise = always_row_wise};

Dims joined_shape(const Inference& in, int first) {
  Dims shape = in.shape(first);
  const int axis = shape.axis(in.attributes<AlongAxis>().axis);
  for (int i = first + 1; i < in.count(); ++i) {
    const Dims& part = in.shape(i);
    require(part.rank() == shape.rank() && compatible(part.without(axis), shape.without(axis)),
            "shapes {} and {} must agree except along axis {}", in.shape(first), part, axis);
    for (int a = 0; a < shape.rank(); ++a) {
      shape[a] = a != axis                     ? unify(shape[a], part[a])
                 : shape[a] < 0 || part[a] < 0 ? unknown_size
                                               : shape[a] + part[a];
    }
  }
  return shape;
}

// Calls visit(part, window) for each of `count` parts that lie side by side in `whole`.
template <class Part, class Visit>
void for_each_part(const Kernel& k, const Value& whole, int count, const Part& part,
                   const Visit& visit) {
  const int axis = whole.shape.axis(k.attributes<AlongAxis>().axis);
  SliceWindow window{{}, whole.shape.strides()};
  for (int i = 0; i < count; ++i) {
    window.shape = part(i).shape;
    visit(part(i), window);
    window.offset += window.shape[axis] * window.strides[axis];
  }
}

Tensors split_like_gradient(const Backward& b) {
  Tensors parts = b.gradients;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (!parts[i].defined()) parts[i] = ops::zeros_like(b.outputs[i]);
  }
  return {ops::concatenate(parts, static_cast<int>(b.attributes<AlongAxis>().axis))};
}

constinit const OpDef split_like_op{.name = "split_like",
                                    .min_inputs = 2,
                                    .max_inputs = any_count,
                                    .outputs = one_for_each_further_input,
                                    .flags = is_internal,
                                    .first_shape_only = 1,
                                    .infer =
                                        [](Inference& in) {
                                          for (int i = 1; i < in.count(); ++i)
                                            in.outputs[i - 1].shape = in.shape(i);
                                          require(compatible(in.shape(0), joined_shape(in, 1)),
                                                  "shape {} is not that of the parts", in.shape(0));
                                        },
                                    .kernel =
                                        [](Kernel& k) {
                                          for_each_part(
                                              k, k.in(0), k.count() - 1,
                                              [&](int i) -> const Value& { return k.out(i); },
                                              [&](const Value& part, const SliceWindow& window) {
                                                read_window(k, k.in(0), window, part);
                                              });
                                        },
                                    .gradient = split_like_gradient,
                                    .row_wise = row_wise_off_axis};

constinit const OpDef concatenate_op{
    .name = "concatenate",
    .max_inputs = any_count,
    .saved = &saved_as<AlongAxis>,
    .infer =
        [](Inference& in) {
          in.need_same_dtype(0, in.count());
          in.outputs[0].shape = joined_shape(in, 0);
        },
    .kernel =
        [](Kernel& k) {
          for_each_part(
              k, k.out(0), k.count(), [&](int i) -> const Value& { return k.in(i); },
              [&](const Value& part, const SliceWindow& window) {
                write_window(k, part, window, k.out(0));
              });
        },
    .gradient =
        [](const Backward& b) {
          Tensors inputs = b.inputs;
          inputs.insert(inputs.begin(), b.dy());
          return apply_multi(split_like_op, std::move(inputs), b.settings);
        },
    .row_wise =
        [](const Node& node) {
          return row_wise_off_axis(node) && std::ranges::all_of(node.inputs, has_rows);
        }};

}  // namespace

const PadSpec* zero_padding_of(const Node& node) {
  if (!node.is(pad_op)) return nullptr;
  const auto& value = node_of(node.inputs[1]).known;
  const bool is_zero = value && value->astype(float64).values<double>()[0] == 0;
  return is_zero ? &node.attributes.as<PadSpec>() : nullptr;
}

OpList slicing_ops() {
  return {&slice_op, &slice_gradient_op, &pad_op, &concatenate_op, &split_like_op};
}

}  // namespace detail

using namespace detail;

Tensor ops::slice(const Tensor& x, const std::vector<Range>& ranges) {
  SliceSpec spec;
  for (Index axis = 0; axis < std::ssize(ranges); ++axis) {
    const Range& range = ranges[axis];
    if (range.start || range.stop || range.step != 1)
      spec.cuts.push_back({axis, range.start, range.stop, range.step});
  }
  return apply(slice_op, {x}, std::move(spec));
}

Tensor ops::flip(const Tensor& x, const Axes& axes) {
  SliceSpec spec;
  for (const int axis : axes.list) spec.cuts.push_back({.axis = axis, .step = -1});
  for (int axis = 0; axes.list.empty() && axis < x.rank(); ++axis)
    spec.cuts.push_back({.axis = axis, .step = -1});
  return apply(slice_op, {x}, std::move(spec));
}

Tensor ops::pad(const Tensor& x, const std::vector<std::array<std::int64_t, 2>>& widths,
                double value) {
  PadSpec spec;
  for (const auto& [before, after] : widths) spec.axes.push_back({before, after});
  return apply(pad_op, {x, scalar(value, x.dtype())}, std::move(spec));
}

Tensor ops::concatenate(const Tensors& parts, int axis) {
  DType dtype = boolean;
  for (const Tensor& part : parts) dtype = promote(dtype, part.dtype());
  Tensors inputs;
  for (const Tensor& part : parts) inputs.push_back(cast_to(part, dtype));
  return apply(concatenate_op, std::move(inputs), AlongAxis{axis});
}

Tensor ops::stack(const Tensors& parts, int axis) {
  Tensors expanded;
  for (const Tensor& part : parts) expanded.push_back(expand_dims(part, axis));
  return concatenate(expanded, axis);
}

Tensors ops::split(const Tensor& x, int sections, int axis) {
  const Index length = x.shape()[axis];
  require(sections > 0 && length % sections == 0 && sections <= std::max<Index>(length, 1),
          "split: axis {} of shape {} does not divide into {} parts", axis, x.shape(), sections);
  Tensors parts;
  for (Index i = 0, size = length / sections; i < sections; ++i) {
    parts.push_back(apply(slice_op, {x}, SliceSpec{{{axis, i * size, (i + 1) * size}}}));
  }
  return parts;
}

}  // namespace switchyard
