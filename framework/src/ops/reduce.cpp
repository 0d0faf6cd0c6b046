#include "ops/reduce.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

bool has_axis(unsigned axes, int axis) { return (axes >> axis & 1U) != 0; }

unsigned reduced_axes(const Dims& shape, const ReductionSpec& spec) {
  if (spec.axes.empty()) return (1U << shape.rank()) - 1;
  unsigned axes = 0;
  for (const Index listed : spec.axes) {
    const int axis = shape.axis(listed);
    require(!has_axis(axes, axis), "axis {} is listed twice", axis);
    axes |= 1U << axis;
  }
  return axes;
}

void tuned_reduce_axis(Threads& threads, Math math, const float* x, float* y, AxisSplit s) {
  threads.for_ranges(s.outer, 12 * s.length * s.inner, [&](Index begin, Index end) {
    reduce_axis(math, x + begin * s.length * s.inner, y + begin * s.inner,
                {end - begin, s.length, s.inner});
  });
}

// Folds each run of neighbouring axes in turn, the last into `y`.
void tuned_reduce(Kernel& k, Math math, const float* x, Dims shape, unsigned axes, float* y) {
  if (axes == 0) std::copy_n(x, shape.size(), y);
  for (int end = shape.rank(); axes != 0; --end) {
    if (!has_axis(axes, end - 1)) continue;
    int begin = end;
    for (; begin > 0 && has_axis(axes, begin - 1); --begin) axes &= ~(1U << (begin - 1));
    const AxisSplit split{shape.product(0, begin), shape.product(begin, end),
                          shape.product(end, shape.rank())};
    float* folded = axes == 0 ? y : k.scratch<float>(split.outer * split.inner);
    tuned_reduce_axis(k.threads(), math, x, folded, split);
    x = folded;
    for (int axis = begin; axis < end; ++axis) shape[axis] = 1;
  }
}

void infer_reduction(Inference& in) {
  const auto& spec = in.attributes<ReductionSpec>();
  Dims result;
  if (spec.keepdims || !spec.axes.empty()) {
    const Dims& shape = in.shape(0);
    const unsigned axes = reduced_axes(shape, spec);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!has_axis(axes, axis) || spec.keepdims)
        result.push_back(has_axis(axes, axis) ? 1 : shape[axis]);
    }
  }
  in.outputs[0].shape = result;
}

void infer_sum(Inference& in) {
  in.outputs[0].dtype = promote(in.dtype(0), int32);
  infer_reduction(in);
}

template <Fold fold>
void reduction_kernel(Kernel& k) {
  reduce(k, fold, k.in(0), reduced_axes(k.in(0).shape, k.attributes<ReductionSpec>()), k.out(0));
}

template <Fold fold>
void extreme_kernel(Kernel& k) {
  require(k.in(0).size > 0, "shape {} has no values to compare", k.in(0).shape);
  reduction_kernel<fold>(k);
}

void mean_kernel(Kernel& k) {
  reduction_kernel<Fold::sum>(k);
  const Value& y = k.out(0);
  visit_real(y.dtype, [&]<class T>(T) {
    const Index terms = k.in(0).size / y.size;
    for (Index i = 0; i < y.size; ++i) y.as<T>()[i] /= static_cast<T>(terms);
  });
}

Tensor sum_keeping_axes(const Tensor& x, const Backward& b) {
  const std::vector<Index>& axes = b.attributes<ReductionSpec>().axes;
  return ops::sum(x, std::vector<int>(axes.begin(), axes.end()), true);
}

// A reduced tensor with its axes back in place, at size 1.
Tensor with_kept_axes(Tensor reduced, const Backward& b) {
  const auto& spec = b.attributes<ReductionSpec>();
  if (spec.keepdims || spec.axes.empty()) return reduced;
  if (!dims_of(b.x()).ranked()) return reshape_like(reduced, sum_keeping_axes(b.x(), b));
  const unsigned axes = reduced_axes(Dims::filled(b.x().rank(), 1), spec);
  for (int axis = 0; axis < b.x().rank(); ++axis) {
    if (has_axis(axes, axis)) reduced = ops::expand_dims(reduced, axis);
  }
  return reduced;
}

Tensors sum_gradient(const Backward& b) {
  return {broadcast_like(with_kept_axes(b.dy(), b), b.x())};
}

Tensors mean_gradient(const Backward& b) {
  const DType dtype = b.x().dtype();
  const Tensor share = cast_to(ops::size(b.y()), dtype) / cast_to(ops::size(b.x()), dtype);
  return {broadcast_like(with_kept_axes(b.dy() * share, b), b.x())};
}

Tensors extreme_gradient(const Backward& b) {
  const Tensor hits = cast_to(b.x() == with_kept_axes(b.y(), b), b.x().dtype());
  return {hits * (with_kept_axes(b.dy(), b) / sum_keeping_axes(hits, b))};
}

// The product of the other entries, without dividing by a zero.
Tensors prod_gradient(const Backward& b) {
  const Tensor zeros = cast_to(b.x() == 0, b.x().dtype());
  const Tensor safe = b.x() + zeros;
  const Tensor whole = with_kept_axes(apply(b.op, {safe}, b.settings) * b.dy(), b);
  return {ops::where(sum_keeping_axes(zeros, b) > zeros, 0, whole / safe)};
}

bool spares_rows(const Node& node) {
  return !has_axis(reduced_axes(dims_of(node.inputs[0]), node.attributes.as<ReductionSpec>()), 0);
}

constexpr OpDef reduction(std::string_view name, void (*kernel)(Kernel&),
                          Tensors (*gradient)(const Backward&),
                          void (*infer)(Inference&) = infer_reduction) {
  return {.name = name,
          .saved = &saved_as<ReductionSpec>,
          .infer = infer,
          .kernel = kernel,
          .gradient = gradient,
          .row_wise = spares_rows};
}

constinit const OpDef sum_op =
    reduction("sum", reduction_kernel<Fold::sum>, sum_gradient, infer_sum);
constinit const OpDef prod_op = reduction("prod", reduction_kernel<Fold::product>, prod_gradient);
constinit const OpDef max_op = reduction("max", extreme_kernel<Fold::maximum>, extreme_gradient);
constinit const OpDef min_op = reduction("min", extreme_kernel<Fold::minimum>, extreme_gradient);
constinit const OpDef any_op = reduction("any", reduction_kernel<Fold::maximum>, no_gradient);
constinit const OpDef all_op = reduction("all", reduction_kernel<Fold::minimum>, no_gradient);
constinit const OpDef mean_op = reduction("mean", mean_kernel, mean_gradient, [](Inference& in) {
  in.need_reals(0, 1);
  infer_reduction(in);
});

Tensor apply_reduction(const OpDef& op, const Tensor& x, const ops::Axes& axes, bool keepdims) {
  return apply(op, {x}, ReductionSpec{keepdims, {axes.list.begin(), axes.list.end()}});
}

}  // namespace

void reduce(Kernel& k, Fold fold, const Value& x, unsigned axes, const Value& y) {
  if (!k.tuned() || x.dtype != float32 || fold == Fold::product || x.size == 0)
    return general_reduce({fold, x.shape, axes, x.data, x.dtype, y.data, y.dtype});
  const Math extreme = fold == Fold::maximum ? Math::maximum : Math::minimum;
  tuned_reduce(k, fold == Fold::sum ? Math::add : extreme, x.as<float>(), x.shape, axes,
               y.as<float>());
}

OpList reduction_ops() { return {&sum_op, &prod_op, &mean_op, &max_op, &min_op, &any_op, &all_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(sum_op, x, axes, keepdims);
}

Tensor ops::prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(prod_op, at_least(int32, x), axes, keepdims);
}

Tensor ops::mean(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(mean_op, as_real(x), axes, keepdims);
}

Tensor ops::max(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(max_op, x, axes, keepdims);
}

Tensor ops::min(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(min_op, x, axes, keepdims);
}

Tensor ops::any(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(any_op, cast_to(x, boolean), axes, keepdims);
}

Tensor ops::all(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(all_op, cast_to(x, boolean), axes, keepdims);
}

Tensor ops::var(const Tensor& x, const Axes& axes, bool keepdims) {
  return mean(square(x - mean(x, axes, true)), axes, keepdims);
}

Tensor ops::std(const Tensor& x, const Axes& axes, bool keepdims) {
  return sqrt(var(x, axes, keepdims));
}

}  // namespace switchyard
