#include "graph/op.hpp"

#include "graph/node.hpp"

namespace switchyard::detail {

const Dims& Inference::shape_of_rank_at_least(int i, int rank) const {
  require(shape(i).rank() >= rank, "needs at least {} axes, got shape {}", rank, shape(i));
  return shape(i);
}

Index Inference::extent(int i) const {
  require(i < count(), "a size is missing");
  const Value& value = *inputs[i];
  require(value.dtype == int32 && value.shape.rank() == 0,
          "a size must be an int32 scalar, got {} of shape {}", value.dtype, value.shape);
  if (value.data == nullptr) return value.symbol;
  const Index size = *value.as<std::int32_t>();
  require(size >= 0, "a size cannot be {}", size);
  return size;
}

void Inference::need_same_dtype(int begin, int end) const {
  for (int i = begin + 1; i < end; ++i) {
    require(dtype(i) == dtype(begin), "needs one dtype, got {} and {}", dtype(begin), dtype(i));
  }
}

void Inference::need_reals(int begin, int end) const {
  require(is_real(dtype(begin)), "needs float32 or float64, got {}", dtype(begin));
  need_same_dtype(begin, end);
}

void same_shape(Inference& in) { in.outputs[0].shape = in.shape(0); }

Tensors no_gradient(const Backward& /*b*/) { return {}; }

Tensors pass_gradient(const Backward& b) { return {b.dy()}; }

bool always_row_wise(const Node& /*node*/) { return true; }

bool row_wise_if_broadcast(const Node& node) {
  return std::ranges::all_of(node.inputs, [&](const Tensor& input) {
    const Dims& shape = dims_of(input);
    if (shape.rank() < node.types[0].shape.rank()) return shape.rank() == 0 || !is_rows(shape[0]);
    return shape[0] == 1 || is_rows(shape[0]);
  });
}

bool row_wise_off_axis(const Node& node) {
  return dims_of(node.inputs[0]).axis(node.attributes.integer(0)) != 0;
}

}  // namespace switchyard::detail
