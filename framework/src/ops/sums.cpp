// Sums that keep an axis: running ones, and those of entries that share an id.
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

void infer_cumsum(Inference& in) {
  (void)in.shape(0).axis(in.attributes<AlongAxis>().axis);
  same_shape(in);
}

template <class Wide>
void run_sums(Kernel& k, BinaryFunction<Wide> add) {
  const Value& x = k.in(0);
  const auto [outer, length, inner] =
      split_at(x.shape, x.shape.axis(k.attributes<AlongAxis>().axis));
  Wide* sums = widened<Wide>(k, x);
  for (Index i = 0; i < outer; ++i) {
    Wide* line = sums + i * length * inner;
    for (Index j = inner; j < length * inner; ++j) line[j] = add(line[j - inner], line[j]);
  }
  narrow_into(k.out(0), sums);
}

void cumsum_kernel(Kernel& k) {
  if (!is_real(k.in(0).dtype)) return run_sums<Index>(k, wrapping_add);
  run_sums<double>(k, [](double a, double b) { return a + b; });
}

Tensors cumsum_gradient(const Backward& b) {
  const int axis = static_cast<int>(b.attributes<AlongAxis>().axis);
  return {ops::flip(ops::cumsum(ops::flip(b.dy(), axis), axis), axis)};
}

constinit const OpDef cumsum_op{.name = "cumsum",
                                .saved = &saved_as<AlongAxis>,
                                .infer = infer_cumsum,
                                .kernel = cumsum_kernel,
                                .gradient = cumsum_gradient,
                                .row_wise = row_wise_off_axis};

void infer_segment_sum(Inference& in) {
  require(is_integer(in.dtype(1)), "ids must be integers, got {}", in.dtype(1));
  const Dims& data = in.shape_of_rank_at_least(0, 1);
  require(compatible(in.shape(1), {data[0]}),
          "needs one id for each entry of shape {}, got shape {}", data, in.shape(1));
  const Dims count = read_extents(in, in.attributes<ExtentList>(), 2);
  require(count.rank() == 1, "needs one number of segments");
  in.outputs[0].shape = count.followed_by(data.without(0));
}

template <class Wide>
void add_to_segments(Kernel& k, BinaryFunction<Wide> add) {
  const Value& y = k.out(0);
  const Index width = y.size / y.shape[0];
  const Index* ids = widened<Index>(k, k.in(1));
  const Wide* data = widened<Wide>(k, k.in(0));
  Wide* sums = k.scratch<Wide>(y.size);
  std::fill_n(sums, y.size, Wide{});
  for (Index i = 0; i < k.in(1).size; ++i) {
    require(ids[i] < y.shape[0], "id {} is outside [0, {})", ids[i], y.shape[0]);
    if (ids[i] < 0) continue;
    Wide* sum = sums + ids[i] * width;
    std::transform(sum, sum + width, data + i * width, sum, add);
  }
  narrow_into(y, sums);
}

void segment_sum_kernel(Kernel& k) {
  if (!is_real(k.in(0).dtype)) return add_to_segments<Index>(k, wrapping_add);
  add_to_segments<double>(k, [](double a, double b) { return a + b; });
}

Tensors segment_sum_gradient(const Backward& b) {
  std::vector<std::array<Index, 2>> widths(b.dy().rank());
  widths[0] = {1, 0};
  return {
      ops::take(ops::pad(b.dy(), widths), ops::maximum(cast_to(b.inputs[1], int64), -1) + 1, 0)};
}

constinit const OpDef segment_sum_op{.name = "segment_sum",
                                     .min_inputs = 2,
                                     .max_inputs = 3,
                                     .first_extent = 2,
                                     .saved = &saved_as<ExtentList>,
                                     .infer = infer_segment_sum,
                                     .kernel = segment_sum_kernel,
                                     .gradient = segment_sum_gradient,
                                     .row_wise = never_row_wise};

}  // namespace

OpList sum_ops() { return {&cumsum_op, &segment_sum_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::cumsum(const Tensor& x, int axis) {
  return apply(cumsum_op, {at_least(int32, x)}, AlongAxis{axis});
}

Tensor ops::segment_sum(const Tensor& data, const Tensor& segment_ids, const Extent& num_segments) {
  Tensors inputs{at_least(int32, data), segment_ids};
  ExtentList count = write_extents({num_segments}, inputs);
  return apply(segment_sum_op, std::move(inputs), std::move(count));
}

}  // namespace switchyard
