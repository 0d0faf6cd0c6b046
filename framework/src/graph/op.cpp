#include "graph/op.hpp"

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

void Inference::set_if_wanted(int output, bool is_wanted, const Dims& shape) const {
  outputs[output] = is_wanted ? Type{dtype(0), shape} : Type::left_out(dtype(0));
}

void same_shape(Inference& in) { in.outputs[0].shape = in.shape(0); }

Tensors no_gradient(const Backward& /*b*/) { return {}; }

Tensors pass_gradient(const Backward& b) { return {b.dy()}; }

}  // namespace switchyard::detail
