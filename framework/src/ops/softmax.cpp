// Softmax, its logarithm, and cross-entropy fused with it.
#include <cmath>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/gradients.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

constexpr Index softmax_work = 48;

// Turns `x` into its log-softmax, in place.
void general_log_softmax(double* x, AxisSplit split) {
  for (Index line = 0; line < split.outer * split.inner; ++line) {
    double* values = x + line / split.inner * split.length * split.inner + line % split.inner;
    const Index end = split.length * split.inner;
    double peak = values[0];
    double sum = 0;
    for (Index i = 0; i < end; i += split.inner) peak = larger(peak, values[i]);
    for (Index i = 0; i < end; i += split.inner) sum += std::exp(values[i] - peak);
    for (Index i = 0; i < end; i += split.inner) values[i] = values[i] - peak - std::log(sum);
  }
}

constexpr UnaryFunction<double> exponential = [](double x) { return std::exp(x); };

void infer_softmax(Inference& in) {
  in.need_reals(0, 1);
  (void)in.shape(0).axis(in.attributes<AlongAxis>().axis);
  same_shape(in);
}

template <bool logarithm>
void softmax_kernel(Kernel& k) {
  const Value& x = k.in(0);
  const AxisSplit split = split_at(x.shape, x.shape.axis(k.attributes<AlongAxis>().axis));
  if (!k.tuned_float() || split.inner != 1) {
    auto* values = widened<double>(k, x);
    general_log_softmax(values, split);
    if (!logarithm) general_map(exponential, values, values, x.size);
    return narrow_into(k.out(0), values);
  }
  const Index n = split.length;
  float* sums = logarithm ? k.scratch<float>(split.outer) : nullptr;
  k.threads().for_ranges(split.outer, softmax_work * n, [&](Index begin, Index end) {
    const float* in = x.as<float>() + begin * n;
    float* out = k.out(0).as<float>() + begin * n;
    if (!logarithm) return softmax_rows(in, end - begin, n, out, nullptr);
    softmax_rows(in, end - begin, n, nullptr, sums + begin);
    for (Index row = begin; row < end; ++row, in += n, out += n)
      std::transform(in, in + n, out, [sum = sums[row]](float value) { return value - sum; });
  });
}

Tensor sum_along(const Tensor& x, const Backward& b) {
  return ops::sum(x, static_cast<int>(b.attributes<AlongAxis>().axis), true);
}

constinit const OpDef softmax_op{
    .name = "softmax",
    .saved = &saved_as<AlongAxis>,
    .infer = infer_softmax,
    .kernel = softmax_kernel<false>,
    .gradient =
        [](const Backward& b) { return Tensors{b.y() * (b.dy() - sum_along(b.dy() * b.y(), b))}; },
    .row_wise = row_wise_off_axis};

constinit const OpDef log_softmax_op{
    .name = "log_softmax",
    .saved = &saved_as<AlongAxis>,
    .infer = infer_softmax,
    .kernel = softmax_kernel<true>,
    .gradient =
        [](const Backward& b) { return Tensors{b.dy() - ops::exp(b.y()) * sum_along(b.dy(), b)}; },
    .row_wise = row_wise_off_axis};

// The outputs are the losses, and their gradients at the logits.
void infer_cross_entropy(Inference& in) {
  in.need_reals(0, 1);
  const Dims& logits = in.outputs[1].shape = in.shape_of_rank_at_least(0, 1);
  in.outputs[0].shape = logits.slice(0, logits.rank() - 1);
  require(compatible(in.shape(1), in.outputs[0].shape),
          "labels of shape {} do not fit predictions of shape {}", in.shape(1), logits);
}

void cross_entropy_kernel(Kernel& k) {
  const Value& logits = k.in(0);
  const Index classes = logits.shape.back();
  const Index rows = k.out(0).size;
  const double* labels = widened<double>(k, k.in(1));
  for (Index row = 0; row < rows; ++row) {
    const double label = labels[row];
    require(label >= 0 && label < static_cast<double>(classes) &&
                label == static_cast<double>(static_cast<Index>(label)),
            "the label {} is not one of the {} classes 0 to {}", label, classes, classes - 1);
  }
  const auto at_label = [&](Index row) { return row * classes + static_cast<Index>(labels[row]); };
  if (k.tuned_float()) {
    auto* losses = k.out(0).as<float>();
    auto* slopes = k.out(1).as<float>();
    return k.threads().for_ranges(rows, softmax_work * classes, [&](Index begin, Index end) {
      softmax_rows(logits.as<float>() + begin * classes, end - begin, classes,
                   slopes + begin * classes, losses + begin);
      for (Index row = begin; row < end; ++row) {
        losses[row] -= logits.as<float>()[at_label(row)];
        slopes[at_label(row)] -= 1;
      }
    });
  }
  auto* values = widened<double>(k, logits);
  auto* losses = k.scratch<double>(rows);
  general_log_softmax(values, {rows, classes, 1});
  for (Index row = 0; row < rows; ++row) losses[row] = -values[at_label(row)];
  general_map(exponential, values, values, logits.size);
  for (Index row = 0; row < rows; ++row) values[at_label(row)] -= 1;
  narrow_into(k.out(0), losses);
  narrow_into(k.out(1), values);
}

Tensors cross_entropy_gradient(const Backward& b) {
  require(!b.gradients[1].defined(), "cannot be differentiated again");
  return {ops::expand_dims(b.dy(), -1) * b.outputs[1]};
}

constinit const OpDef sparse_cross_entropy_op{
    .name = "sparse_cross_entropy",
    .min_inputs = 2,
    .outputs = 2,
    .flags = is_internal,
    .infer = infer_cross_entropy,
    .kernel = cross_entropy_kernel,
    .gradient = cross_entropy_gradient,
    .row_wise = [](const Node& node) { return has_rows(node.inputs[1]); }};

}  // namespace

Tensor sparse_cross_entropy(const Tensor& logits, const Tensor& labels) {
  return apply(sparse_cross_entropy_op, {logits, labels});
}

Tensor logits_of_softmax(const Tensor& probabilities) {
  const Tensor source = without_identities(probabilities);
  const Node& node = node_of(source);
  if (!node.is(softmax_op)) return {};
  const Index axis = node.attributes.as<AlongAxis>().axis;
  return axis == -1 || axis == dims_of(probabilities).rank() - 1 ? node.inputs[0] : Tensor();
}

OpList softmax_ops() { return {&softmax_op, &log_softmax_op, &sparse_cross_entropy_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::softmax(const Tensor& x, int axis) {
  return apply(softmax_op, {as_real(x)}, AlongAxis{axis});
}

Tensor ops::log_softmax(const Tensor& x, int axis) {
  return apply(log_softmax_op, {as_real(x)}, AlongAxis{axis});
}

}  // namespace switchyard
