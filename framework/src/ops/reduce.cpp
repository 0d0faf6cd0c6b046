// Reductions. ints are {keepdims, axes...}; no axes means all.
#include "ops/reduce.hpp"

#include <limits>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();
const Reducer multiplication{[](double a, double b) { return a * b; }, wrapping_multiply, 1, 1};
const Reducer greatest{larger<double>, larger<Index>, -infinity, std::numeric_limits<Index>::min(),
                       BinaryMath::maximum};
const Reducer least{smaller<double>, smaller<Index>, infinity, std::numeric_limits<Index>::max(),
                    BinaryMath::minimum};
const Reducer disjunction{larger<double>, larger<Index>, 0, 0};
const Reducer conjunction{smaller<double>, smaller<Index>, 1, 1};

bool has_axis(unsigned axes, int axis) { return (axes >> axis & 1U) != 0; }

unsigned reduced_axes(const Dims& shape, const Attributes& attributes) {
  if (attributes.ints.size() == 1) return (1U << shape.rank()) - 1;
  unsigned axes = 0;
  for (std::size_t i = 1; i < attributes.ints.size(); ++i) {
    const int axis = shape.axis(attributes.ints[i]);
    require(!has_axis(axes, axis), "axis {} is listed twice", axis);
    axes |= 1U << axis;
  }
  return axes;
}

// Folds each run of neighbouring axes in turn, the last into `y`.
template <class T, class Fold>
void reduce_runs(Kernel& k, const T* x, Dims shape, unsigned axes, T* y, const Fold& fold) {
  if (axes == 0) std::copy_n(x, shape.size(), y);
  for (int end = shape.rank(); axes != 0; --end) {
    if (!has_axis(axes, end - 1)) continue;
    int begin = end;
    for (; begin > 0 && has_axis(axes, begin - 1); --begin) axes &= ~(1U << (begin - 1));
    const AxisSplit split{shape.product(0, begin), shape.product(begin, end),
                          shape.product(end, shape.rank())};
    T* folded = axes == 0 ? y : k.scratch<T>(split.outer * split.inner);
    fold(x, folded, split);
    x = folded;
    for (int axis = begin; axis < end; ++axis) shape[axis] = 1;
  }
}

void infer_reduction(Inference& in) {
  const bool keeps_axes = in.attributes.integer(0) != 0;
  Dims result;
  if (keeps_axes || in.attributes.ints.size() > 1) {
    const Dims& shape = in.shape(0);
    const unsigned axes = reduced_axes(shape, in.attributes);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (!has_axis(axes, axis) || keeps_axes)
        result.push_back(has_axis(axes, axis) ? 1 : shape[axis]);
    }
  }
  in.outputs[0].shape = result;
}

template <const Reducer& reducer>
void reduction_kernel(Kernel& k) {
  require(k.in(0).size > 0 || std::isfinite(reducer.real_start),
          "shape {} has no values to compare", k.in(0).shape);
  reduce(k, reducer, k.in(0), reduced_axes(k.in(0).shape, k.attributes()), k.out(0));
}

void mean_kernel(Kernel& k) {
  reduction_kernel<summation>(k);
  const Value& y = k.out(0);
  visit_real(y.dtype, [&]<class T>(T) {
    const Index terms = k.in(0).size / y.size;
    for (Index i = 0; i < y.size; ++i) y.as<T>()[i] /= static_cast<T>(terms);
  });
}

Tensor sum_keeping_axes(const Tensor& x, const Backward& b) {
  return ops::sum(x, std::vector<int>(b.attributes.ints.begin() + 1, b.attributes.ints.end()),
                  true);
}

// A reduced tensor with its axes back in place, at size 1.
Tensor with_kept_axes(Tensor reduced, const Backward& b) {
  if (b.attributes.ints[0] != 0 || b.attributes.ints.size() == 1) return reduced;
  if (!dims_of(b.x()).ranked()) return reshape_like(reduced, sum_keeping_axes(b.x(), b));
  const unsigned axes = reduced_axes(Dims::filled(b.x().rank(), 1), b.attributes);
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
  const Tensor whole = with_kept_axes(apply(*node_of(b.y()).op, {safe}, b.attributes) * b.dy(), b);
  return {ops::where(sum_keeping_axes(zeros, b) > zeros, 0, whole / safe)};
}

bool spares_rows(const Node& node) {
  return !has_axis(reduced_axes(dims_of(node.inputs[0]), node.attributes), 0);
}

constexpr OpDef reduction(std::string_view name, void (*kernel)(Kernel&),
                          Tensors (*gradient)(const Backward&),
                          void (*infer)(Inference&) = infer_reduction) {
  return {.name = name,
          .infer = infer,
          .kernel = kernel,
          .gradient = gradient,
          .row_wise = spares_rows};
}

const OpDef sum_op = reduction("sum", reduction_kernel<summation>, sum_gradient);
const OpDef prod_op = reduction("prod", reduction_kernel<multiplication>, prod_gradient);
const OpDef max_op = reduction("max", reduction_kernel<greatest>, extreme_gradient);
const OpDef min_op = reduction("min", reduction_kernel<least>, extreme_gradient);
const OpDef any_op = reduction("any", reduction_kernel<disjunction>, no_gradient);
const OpDef all_op = reduction("all", reduction_kernel<conjunction>, no_gradient);
const OpDef mean_op = reduction("mean", mean_kernel, mean_gradient, [](Inference& in) {
  in.need_reals(0, 1);
  infer_reduction(in);
});

Tensor apply_reduction(const OpDef& op, const Tensor& x, const ops::Axes& axes, bool keepdims) {
  Attributes attributes{.ints = {keepdims}};
  attributes.ints.insert(attributes.ints.end(), axes.list.begin(), axes.list.end());
  return apply(op, {x}, std::move(attributes));
}

Tensor countable(const Tensor& x) { return cast_to(x, std::max(x.dtype(), int32)); }

}  // namespace

const Reducer summation{[](double a, double b) { return a + b; }, wrapping_add, 0, 0,
                        BinaryMath::add};

void reduce(Kernel& k, const Reducer& reducer, const Value& x, unsigned axes, const Value& y) {
  if (k.tuned() && x.dtype == float32 && reducer.tuned != BinaryMath::none && x.size > 0) {
    return reduce_runs(k, x.as<float>(), x.shape, axes, y.as<float>(),
                       [&](const float* in, float* out, AxisSplit s) {
                         k.threads().for_ranges(
                             s.outer, 12 * s.length * s.inner, [&](Index begin, Index end) {
                               reduce_axis(reducer.tuned, in + begin * s.length * s.inner,
                                           out + begin * s.inner, {end - begin, s.length, s.inner});
                             });
                       });
  }
  const auto general = [&]<class T>(BinaryFunction<T> function, T start) {
    T* wide = k.scratch<T>(y.size);
    reduce_runs(k, widened<T>(k, x), x.shape, axes, wide,
                [&](const T* in, T* out, AxisSplit split) {
                  general_reduce(function, start, in, out, split);
                });
    narrow_into(y, wide);
  };
  is_real(x.dtype) ? general(reducer.real, reducer.real_start)
                   : general(reducer.integer, reducer.integer_start);
}

OpList reduction_ops() { return {&sum_op, &prod_op, &mean_op, &max_op, &min_op, &any_op, &all_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::sum(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(sum_op, countable(x), axes, keepdims);
}

Tensor ops::prod(const Tensor& x, const Axes& axes, bool keepdims) {
  return apply_reduction(prod_op, countable(x), axes, keepdims);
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
