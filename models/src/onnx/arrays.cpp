// Ops on sizes and shapes, and those that cut, pad or join.

#include "onnx/table.hpp"
#include "ops/attributes.hpp"

namespace switchyard::detail::to_onnx {
namespace {

Wire write_reshape(Call& c) {
  Builder& b = c.b;
  const auto& list = c.attributes<ExtentList>();
  Wires sizes = c.extents(list, 1);
  const auto free = std::ranges::find(list.sizes, ExtentList::free) - list.sizes.begin();
  const auto is_never_zero = [&](Wire size) {
    return b.known(size) != nullptr && b.known(size)->item<Index>() != 0;
  };
  if (free < std::ssize(sizes) && !std::ranges::all_of(sizes, is_never_zero)) {
    // ONNX cannot work a size out beside one that is 0.
    const Index fixed = c.node.types[0].shape[static_cast<int>(free)];
    sizes[free] = b.number(1, int64);
    const Wire others = b.op("ReduceProd", {vector_of(b, sizes)}, {{"keepdims", 0}});
    sizes[free] = fixed >= 0 ? b.number(fixed, int64)
                             : b.op("Div", {value_count(b, c.in[0]),
                                            extreme_of(b, others, b.number(1, int64), true)});
  }
  return reshaped(b, c.in[0], vector_of(b, sizes));
}

Wire write_transpose(Call& c) {
  std::vector<Index> axes = c.attributes<TransposeSpec>().axes;
  if (axes.empty()) return c.b.op("Transpose", {c.in[0]});
  for (Index& axis : axes) axis += axis < 0 ? std::ssize(axes) : 0;
  return transposed(c.b, c.in[0], axes);
}

Wire write_squeeze(Call& c) {
  const Wire axes = c.b.list({c.axis(c.attributes<AlongAxis>().axis)});
  return c.b.step("Squeeze", {c.in[0], axes}, {c.result_dtype()})[0];
}

Wire expanded_to(Call& c, Wire shape) {
  return c.b.step("Expand", {c.in[0], shape}, {c.result_dtype()})[0];
}

Wire write_repeat_rows(Call& c) {
  Builder& b = c.b;
  return expanded_to(c,
                     joined(b, {vector_of(b, {size_along(b, c.in[1], 0)}), shape_of(b, c.in[0])}));
}

Wire write_arange(Call& c) {
  const Wire count = cast(c.b, c.extents(c.attributes<ExtentList>(), 0)[0], int32);
  return c.b.op("Range", {0, count, 1});
}

// ONNX clamps the start of a backward slice otherwise, so such a one is a flip and a forward slice.
Wire write_slice(Call& c) {
  constexpr Index far = Index{1} << 62;
  Builder& b = c.b;
  Wire x = c.in[0];
  for (const SliceSpec::Cut& cut : c.attributes<SliceSpec>().cuts) {
    const Index axis = c.axis(cut.axis), step = std::abs(std::clamp(cut.step, -far, far));
    if (cut.step < 0) x = flipped(b, x, axis);
    if (!cut.start && !cut.stop && step == 1) continue;
    const auto bound = [&](const std::optional<Index>& given, Index otherwise) {
      return b.list({!given ? otherwise : std::clamp(cut.step < 0 ? ~*given : *given, -far, far)});
    };
    x = b.step("Slice",
               {x, bound(cut.start, 0), bound(cut.stop, far), b.list({axis}), b.list({step})},
               {x.dtype})[0];
  }
  return x;
}

Wire write_pad(Call& c) {
  const auto& axes = c.attributes<PadSpec>().axes;
  if (axes.empty()) return c.in[0];
  std::vector<Index> widths;
  for (const auto& both : axes) widths.push_back(both.before);
  for (const auto& both : axes) widths.push_back(both.after);
  return c.b.step("Pad", {c.in[0], c.b.list(widths), c.in[1]}, {c.result_dtype()})[0];
}

Wires write_split_like(Call& c) {
  const Index axis = c.axis(c.attributes<AlongAxis>().axis);
  Wires sizes;
  for (const Wire part : std::span(c.in).subspan(1)) sizes.push_back(size_along(c.b, part, axis));
  return c.b.step("Split", {c.in[0], vector_of(c.b, sizes)},
                  std::vector(sizes.size(), c.result_dtype()), {{"axis", axis}});
}

Wire write_dim(Call& c) {
  return cast(c.b, size_along(c.b, c.in[0], c.axis(c.attributes<AlongAxis>().axis)), int32);
}

}  // namespace

Entries array_writers() {
  return {{"dim", write_dim},
          {"row_count", [](Call& c) { return cast(c.b, size_along(c.b, c.in[0], 0), int32); }},
          {"shape", [](Call& c) { return cast(c.b, shape_of(c.b, c.in[0]), int32); }},
          {"size", [](Call& c) { return cast(c.b, value_count(c.b, c.in[0]), int32); }},
          {"arange", write_arange},
          {"reshape", write_reshape},
          {"reshape_like", [](Call& c) { return reshaped(c.b, c.in[0], shape_of(c.b, c.in[1])); }},
          {"expand_dims",
           [](Call& c) { return with_axis(c.b, c.in[0], c.attributes<AlongAxis>().axis); }},
          {"squeeze", write_squeeze},
          {"transpose", write_transpose},
          {"broadcast_to",
           [](Call& c) {
             return expanded_to(c, vector_of(c.b, c.extents(c.attributes<ExtentList>(), 1)));
           }},
          {"broadcast_like", [](Call& c) { return expanded_to(c, shape_of(c.b, c.in[1])); }},
          {"repeat_rows", write_repeat_rows},
          {"slice", write_slice},
          {"pad", write_pad},
          {"concatenate",
           [](Call& c) { return joined(c.b, c.in, c.axis(c.attributes<AlongAxis>().axis)); }},
          {"split_like", write_split_like}};
}

}  // namespace switchyard::detail::to_onnx
