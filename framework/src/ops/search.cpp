// Ops that find positions: argmax, argmin, argsort and top_k.
#include <limits>
#include <numeric>
#include <ranges>
#include <switchyard/ops.hpp>

#include "kernels/kernel.hpp"
#include "ops/attributes.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

// NaN ranks first, as in NumPy, so that it is not hidden.
template <class T>
bool outranks(T a, T b, bool largest) {
  return (largest ? a > b : a < b) || (a != a && b == b);
}

void check_positions(Index length) {
  require(length <= std::numeric_limits<int>::max(),
          "the positions along an axis of {} values do not fit int32", length);
}

void infer_position(Inference& in) {
  in.outputs[0].dtype = int32;
  const int axis = in.shape(0).axis(in.attributes<AlongAxis>().axis);
  require(in.shape(0)[axis] != 0, "shape {} has no values to compare", in.shape(0));
  check_positions(in.shape(0)[axis]);
  in.outputs[0].shape = in.shape(0).without(axis);
}

template <bool largest>
void position_kernel(Kernel& k) {
  const Value& x = k.in(0);
  const AxisSplit split = split_at(x.shape, x.shape.axis(k.attributes<AlongAxis>().axis));
  visit_dtype(x.dtype, [&]<class T>(T) {
    int* out = k.out(0).as<int>();
    for (Index i = 0; i < split.outer; ++i) {
      for (Index j = 0; j < split.inner; ++j) {
        const T* values = x.as<T>() + i * split.length * split.inner + j;
        Index best = 0;
        for (Index n = 1; n < split.length; ++n) {
          if (outranks(values[n * split.inner], values[best * split.inner], largest)) best = n;
        }
        *out++ = static_cast<int>(best);
      }
    }
  });
}

void infer_top_k(Inference& in) {
  in.outputs[0].dtype = int32;
  Dims shape = in.shape_of_rank_at_least(0, 1);
  const Index count = in.attributes<TopKSpec>().count;
  require(count >= 1 && (shape.back() < 0 || count <= shape.back()),
          "cannot take {} entries from shape {}", count, shape);
  check_positions(shape.back());
  shape.back() = count;
  in.outputs[0].shape = shape;
}

void top_k_kernel(Kernel& k) {
  const Value& x = k.in(0);
  const Index length = x.shape.back();
  const Index count = k.out(0).shape.back();
  const auto positions = std::views::iota(0, static_cast<int>(length));
  visit_dtype(x.dtype, [&]<class T>(T) {
    for (Index row = 0; row < x.size / length; ++row) {
      const T* values = x.as<T>() + row * length;
      const std::span best(k.out(0).as<int>() + row * count, count);
      std::ranges::partial_sort_copy(positions, best, [&](int a, int b) {
        return outranks(values[a], values[b], true) ||
               (a < b && !outranks(values[b], values[a], true));
      });
    }
  });
}

void infer_order(Inference& in) {
  in.outputs[0] = {int32, in.inputs[0]->shape};
  check_positions(in.shape(0)[in.shape(0).axis(in.attributes<AlongAxis>().axis)]);
}

void argsort_kernel(Kernel& k) {
  const Value& x = k.in(0);
  const AxisSplit split = split_at(x.shape, x.shape.axis(k.attributes<AlongAxis>().axis));
  const std::span order(k.scratch<int>(split.length), split.length);
  const auto sort_lines = [&]<class Wide>(const Wide* values) {
    for (Index line = 0; line < split.outer * split.inner; ++line) {
      const Index first = line / split.inner * split.length * split.inner + line % split.inner;
      std::iota(order.begin(), order.end(), 0);
      // std::stable_sort would allocate.
      std::ranges::sort(order, [&](int a, int b) {
        const Wide left = values[first + a * split.inner], right = values[first + b * split.inner];
        return outranks(right, left, true) || (a < b && !outranks(left, right, true));
      });
      for (Index n = 0; n < split.length; ++n)
        k.out(0).as<int>()[first + n * split.inner] = order[n];
    }
  };
  is_real(x.dtype) ? sort_lines(widened<double>(k, x)) : sort_lines(widened<Index>(k, x));
}

constinit const OpDef argsort_op{.name = "argsort",
                                 .saved = &saved_as<AlongAxis>,
                                 .infer = infer_order,
                                 .kernel = argsort_kernel,
                                 .gradient = no_gradient,
                                 .row_wise = row_wise_off_axis};
constinit const OpDef argmax_op{.name = "argmax",
                                .saved = &saved_as<AlongAxis>,
                                .infer = infer_position,
                                .kernel = position_kernel<true>,
                                .gradient = no_gradient,
                                .row_wise = row_wise_off_axis};
constinit const OpDef argmin_op{.name = "argmin",
                                .saved = &saved_as<AlongAxis>,
                                .infer = infer_position,
                                .kernel = position_kernel<false>,
                                .gradient = no_gradient,
                                .row_wise = row_wise_off_axis};
constinit const OpDef top_k_indices_op{.name = "top_k_indices",
                                       .saved = &saved_as<TopKSpec>,
                                       .infer = infer_top_k,
                                       .kernel = top_k_kernel,
                                       .gradient = no_gradient,
                                       .row_wise = always_row_wise};

}  // namespace

OpList search_ops() { return {&argmax_op, &argmin_op, &argsort_op, &top_k_indices_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::argmax(const Tensor& x, int axis) { return apply(argmax_op, {x}, AlongAxis{axis}); }
Tensor ops::argmin(const Tensor& x, int axis) { return apply(argmin_op, {x}, AlongAxis{axis}); }
Tensor ops::argmax(const Tensor& x) { return argmax(reshape(x, {-1}), 0); }
Tensor ops::argmin(const Tensor& x) { return argmin(reshape(x, {-1}), 0); }

Tensor ops::argsort(const Tensor& x, int axis) { return apply(argsort_op, {x}, AlongAxis{axis}); }
Tensor ops::sort(const Tensor& x, int axis) { return take_along_axis(x, argsort(x, axis), axis); }

ops::TopK ops::top_k(const Tensor& x, int k) {
  const Tensor indices = apply(top_k_indices_op, {x}, TopKSpec{k});
  return {take_along_axis(x, indices, -1), indices};
}

}  // namespace switchyard
