// Batch and layer normalization, each as one op. Inputs are (x, gamma, beta).
#include "ops/normalization.hpp"

#include <numeric>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "kernels/accumulate.hpp"
#include "kernels/batch_normalization.hpp"
#include "kernels/normalization.hpp"
#include "ops/composed/axes.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/promotion.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

constexpr Index normalizing_work = 24;

// A tensor as a matrix.
struct Table {
  explicit Table(const Value& x)
      : rows(x.shape.product(0, x.shape.rank() - 1)), channels(x.shape.back()) {}
  Index rows, channels;
};

// The values that share their statistics: a column or a row.
struct Line {
  Index first, step, count;
  double mean = 0, variance = 0;

  Index operator[](Index i) const { return first + i * step; }
  template <class Term>
  double average(const Term& term) const {
    double sum = 0;
    for (Index i = 0; i < count; ++i) sum += term((*this)[i]);
    return sum / static_cast<double>(std::max<Index>(count, 1));
  }
};

template <class T, class Visit>
void for_each_line(const Value& x, bool by_column, const Visit& visit) {
  const auto [rows, channels] = Table(x);
  const T* values = x.as<T>();
  for (Index i = 0; i < (by_column ? channels : rows); ++i) {
    Line line = by_column ? Line{i, channels, rows} : Line{i * channels, 1, channels};
    line.mean = line.average([&](Index at) { return values[at]; });
    line.variance = line.average([&](Index at) { return std::pow(values[at] - line.mean, 2); });
    visit(line);
  }
}

template <class T>
void general_normalization(Kernel& k, bool by_column) {
  const Index channels = k.in(1).size;
  for_each_line<T>(k.in(0), by_column, [&](const Line& line) {
    const double deviation = std::sqrt(line.variance + k.attributes<NormalizationSpec>().epsilon);
    for (Index i = 0; i < line.count; ++i) {
      const double standard = (k.in(0).as<T>()[line[i]] - line.mean) / deviation;
      const Index channel = line[i] % channels;
      k.out(0).as<T>()[line[i]] =
          static_cast<T>(standard * k.in(1).as<T>()[channel] + k.in(2).as<T>()[channel]);
    }
    if (!by_column) return;
    k.out(1).as<T>()[line.first] = static_cast<T>(line.mean);
    k.out(2).as<T>()[line.first] = static_cast<T>(line.variance);
  });
}

// A gradient's inputs are (x, gamma, dy), and for a batch its mean and variance. Its outputs are
// the gradients of x, gamma and beta.
template <class T>
void general_gradient(Kernel& k, bool by_column) {
  const Index channels = k.in(1).size;
  const T* dy = k.in(2).as<T>();
  auto* dgamma = k.scratch<double>(2 * channels);
  double* dbeta = dgamma + channels;
  std::fill_n(dgamma, 2 * channels, 0);
  for_each_line<T>(k.in(0), by_column, [&](const Line& line) {
    const double deviation = std::sqrt(line.variance + k.attributes<NormalizationSpec>().epsilon);
    const auto standard = [&](Index at) { return (k.in(0).as<T>()[at] - line.mean) / deviation; };
    const auto scaled = [&](Index at) { return dy[at] * k.in(1).as<T>()[at % channels]; };
    const double shift = line.average(scaled);
    const double slope = line.average([&](Index at) { return scaled(at) * standard(at); });
    for (Index i = 0; i < line.count; ++i) {
      const Index at = line[i];
      dgamma[at % channels] += dy[at] * standard(at);
      dbeta[at % channels] += dy[at];
      k.out(0).as<T>()[at] =
          static_cast<T>((scaled(at) - shift - standard(at) * slope) / deviation);
    }
  });
  narrow_into(k.out(1), dgamma);
  narrow_into(k.out(2), dbeta);
}

// Calls body(offset of the first value, rows) on even parts of the rows.
template <class Body>
void for_rows(Kernel& k, const Table& t, const Body& body) {
  k.threads().for_ranges(t.rows, normalizing_work * t.channels,
                         [&](Index begin, Index end) { body(begin * t.channels, end - begin); });
}

// As for_rows, but on short blocks of rows, with two zeroed sums for each channel as a third
// argument. Returns their totals.
template <class Body>
const double* sum_over_rows(Kernel& k, const Table& t, const Body& body) {
  constexpr Index block = 256;
  const Index parts = k.threads().count_for(normalizing_work * t.rows * t.channels);
  const Index count = 2 * t.channels;
  const Index stride = round_up(count, 16) + 16;
  auto* sums = k.scratch<float>(parts * stride);
  auto* totals = k.scratch<double>(parts * stride);
  k.threads().for_each(parts, [&](Index part, int /*lane*/) {
    const Index end = t.rows * (part + 1) / parts;
    std::fill_n(totals + part * stride, count, 0);
    for (Index row = t.rows * part / parts; row < end; row += block) {
      std::fill_n(sums + part * stride, count, 0.F);
      body(row * t.channels, std::min(block, end - row), sums + part * stride);
      add_to_totals(totals + part * stride, sums + part * stride, count);
    }
  });
  for (Index part = 1; part < parts; ++part) add_to_totals(totals, totals + part * stride, count);
  return totals;
}

float epsilon_of(const Kernel& k) {
  return static_cast<float>(k.attributes<NormalizationSpec>().epsilon);
}

BatchNormalizing batch_operands(const Kernel& k, const Value& mean, const Value& variance) {
  const Table t(k.in(0));
  return {.tiling = {.images = t.rows, .channels = t.channels},
          .epsilon = epsilon_of(k),
          .x = k.in(0).as<float>(),
          .gamma = k.in(1).as<float>(),
          .mean = mean.as<float>(),
          .variance = variance.as<float>()};
}

void tuned_batch_forward(Kernel& k) {
  BatchNormalizing operands = batch_operands(k, k.out(1), k.out(2));
  operands.beta = k.in(2).as<float>();
  tuned_batch_normalization(k, operands, k.out(0).as<float>());
}

void tuned_batch_backward(Kernel& k) {
  tuned_batch_gradient(k, batch_operands(k, k.in(3), k.in(4)), k.in(2).as<float>(),
                       {k.out(0).as<float>(), k.out(1).as<float>(), k.out(2).as<float>()});
}

LayerRows layer_rows(const Kernel& k, Index first, Index rows) {
  return {k.in(0).as<float>() + first, k.in(1).as<float>(), rows, k.in(1).size, epsilon_of(k)};
}

void tuned_layer_normalization(Kernel& k) {
  for_rows(k, Table(k.in(0)), [&](Index first, Index rows) {
    normalize_rows(layer_rows(k, first, rows), k.in(2).as<float>(), k.out(0).as<float>() + first);
  });
}

void tuned_layer_gradient(Kernel& k) {
  const Table t(k.in(0));
  const double* totals = sum_over_rows(k, t, [&](Index first, Index rows, float* sums) {
    normalize_rows_gradient(layer_rows(k, first, rows), k.in(2).as<float>() + first,
                            k.out(0).as<float>() + first, sums);
  });
  narrow_into(k.out(1), totals + t.channels);
  narrow_into(k.out(2), totals);
}

template <bool by_column>
void normalization_kernel(Kernel& k) {
  if (k.tuned_float()) return (by_column ? tuned_batch_forward : tuned_layer_normalization)(k);
  visit_real(k.in(0).dtype, [&]<class T>(T) { general_normalization<T>(k, by_column); });
}

void gradient_kernel(Kernel& k) {
  const bool by_column = k.attributes<NormalizationSpec>().by_column;
  if (k.tuned_float()) return (by_column ? tuned_batch_backward : tuned_layer_gradient)(k);
  visit_real(k.in(0).dtype, [&]<class T>(T) { general_gradient<T>(k, by_column); });
}

void infer_normalization(Inference& in) {
  in.need_reals(0, 3);
  const double epsilon = in.attributes<NormalizationSpec>().epsilon;
  require(epsilon >= 0, "epsilon cannot be {}", epsilon);
  const Dims& x = in.shape_of_rank_at_least(0, 1);
  const Dims& channels = in.shape(1);
  require(channels.rank() == 1 && channels.known() && in.shape(2) == channels &&
              compatible(x.back(), channels[0]),
          "weights of shapes {} and {} do not suit shape {}", channels, in.shape(2), x);
  for (Type& output : in.outputs) output.shape = channels;
  in.outputs[0].shape = x;
  in.outputs[0].shape.back() = channels[0];
}

void infer_gradient(Inference& in) {
  require(compatible(in.shape(2), in.shape(0)), "shape {} is not that of the normalization",
          in.shape(2));
  for (Type& output : in.outputs) output.shape = in.shape(1);
  in.outputs[0].shape = in.shape(0);
}

// A normalization's parts, as ordinary ops would compute them.
class Standardized {
 public:
  Standardized(const Tensor& x, double epsilon, bool by_column) : leading_(dims_of(x).rank() - 1) {
    std::iota(leading_.begin(), leading_.end(), 0);
    line_ = by_column ? leading_ : std::vector{-1};
    count_ = ops::maximum(sum_over(ops::ones_like(x), line_, true), 1);
    mean = average(x);
    variance = average(ops::square(x - mean));
    inverse = ops::rsqrt(variance + epsilon);
    standard = (x - mean) * inverse;
  }

  Tensor average(const Tensor& values) const { return sum_over(values, line_, true) / count_; }
  Tensor sum_for_each_channel(const Tensor& values) const {
    return sum_over(values, leading_, false);
  }

  Tensor mean, variance, inverse, standard;

 private:
  static Tensor sum_over(const Tensor& values, const std::vector<int>& axes, bool keepdims) {
    return axes.empty() ? values : ops::sum(values, axes, keepdims);
  }

  std::vector<int> leading_, line_;
  Tensor count_;
};

template <bool by_column>
Tensors decompose_normalization(const Tensors& inputs, const Attributes& attributes) {
  if (!dims_of(inputs[0]).ranked()) return {};
  const Standardized x(inputs[0], attributes.as<NormalizationSpec>().epsilon, by_column);
  const Tensor y = x.standard * inputs[1] + inputs[2];
  if (!by_column) return {y};
  const auto statistic = [](const Tensor& kept) {
    return ops::stop_gradient(ops::reshape(kept, {-1}));
  };
  return {y, statistic(x.mean), statistic(x.variance)};
}

Tensors decompose_gradient(const Tensors& inputs, const Attributes& attributes) {
  if (!dims_of(inputs[0]).ranked()) return {};
  const auto& spec = attributes.as<NormalizationSpec>();
  const Standardized x(inputs[0], spec.epsilon, spec.by_column);
  const Tensor& dy = inputs[2];
  const Tensor scaled = dy * inputs[1];
  return {(scaled - x.average(scaled) - x.standard * x.average(scaled * x.standard)) * x.inverse,
          x.sum_for_each_channel(dy * x.standard), x.sum_for_each_channel(dy)};
}

constinit const OpDef normalization_gradient_op{.name = "normalization_gradient",
                                                .min_inputs = 3,
                                                .max_inputs = 5,
                                                .outputs = 3,
                                                .flags = is_internal | works_in_place,
                                                .infer = infer_gradient,
                                                .kernel = gradient_kernel,
                                                .row_wise = never_row_wise,
                                                .decompose = decompose_gradient};

template <bool by_column>
Tensors normalization_gradient(const Backward& b) {
  if (!b.dy().defined()) return {};
  Tensors inputs{b.x(), b.inputs[1], b.dy()};
  std::copy(b.outputs.begin() + 1, b.outputs.end(), std::back_inserter(inputs));
  return apply_multi(normalization_gradient_op, std::move(inputs),
                     NormalizationSpec{b.attributes<NormalizationSpec>().epsilon, by_column});
}

constinit const OpDef batch_normalization_op{.name = "batch_normalization",
                                             .min_inputs = 3,
                                             .outputs = 3,
                                             .saved = &saved_as<NormalizationSpec>,
                                             .infer = infer_normalization,
                                             .kernel = normalization_kernel<true>,
                                             .gradient = normalization_gradient<true>,
                                             .row_wise = never_row_wise,
                                             .decompose = decompose_normalization<true>};

constinit const OpDef layer_normalization_op{
    .name = "layer_normalization",
    .min_inputs = 3,
    .flags = works_in_place,
    .saved = &saved_as<NormalizationSpec>,
    .infer = infer_normalization,
    .kernel = normalization_kernel<false>,
    .gradient = normalization_gradient<false>,
    .row_wise = [](const Node& node) { return node.types[0].shape.rank() > 1; },
    .decompose = decompose_normalization<false>};

Tensors operands(const Tensor& x, const Tensor& gamma, const Tensor& beta) {
  const auto or_full = [&](const Tensor& weight, double value) {
    return weight.defined() ? cast_to(weight, x.dtype())
                            : ops::full({x.shape()[-1]}, value, x.dtype());
  };
  return {x, or_full(gamma, 1), or_full(beta, 0)};
}

// The one op takes only the last axis. `axes` are ascending positions.
Tensor normalized_over(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                       const std::vector<int>& axes, double epsilon) {
  const auto spread = [&](const Tensor& weight) {
    return along_axes(cast_to(weight, x.dtype()), x, axes);
  };
  const Tensor centered = x - ops::mean(x, axes, true);
  Tensor y = centered * ops::rsqrt(ops::mean(ops::square(centered), axes, true) + epsilon);
  if (gamma.defined()) y = y * spread(gamma);
  return beta.defined() ? y + spread(beta) : y;
}

}  // namespace

std::optional<double> batch_normalization_epsilon(const Node& node) {
  if (!node.is(batch_normalization_op)) return {};
  return node.attributes.as<NormalizationSpec>().epsilon;
}

OpList normalization_ops() {
  return {&batch_normalization_op, &layer_normalization_op, &normalization_gradient_op};
}

}  // namespace detail

using namespace detail;

ops::NormalizedBatch ops::normalize_batch(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                                          double epsilon) {
  const Tensors outputs = apply_multi(batch_normalization_op, operands(as_real(x), gamma, beta),
                                      NormalizationSpec{epsilon});
  return {outputs[0], outputs[1], outputs[2]};
}

Tensor ops::layer_normalization(const Tensor& x, const Tensor& gamma, const Tensor& beta,
                                const Axes& axis, double epsilon) {
  std::vector<int> axes = axis.list;
  in_context("layer_normalization", [&] {
    require(!axes.empty(), "needs at least one axis");
    require(epsilon >= 0, "epsilon cannot be {}", epsilon);
    // Keras orders the weights' axes by these numbers, even where their signs differ.
    std::ranges::sort(axes);
    Dims sizes;
    for (int& each : axes) {
      each = dims_of(x).axis(each);
      sizes.push_back(dims_of(x)[each]);
    }
    std::ranges::sort(axes);
    require(std::ranges::adjacent_find(axes) == axes.end(), "an axis is listed twice");
    for (const Tensor& weight : {gamma, beta}) {
      if (!weight.defined()) continue;
      require(compatible(dims_of(weight), sizes), "needs weights of shape {}, got {}", sizes,
              dims_of(weight));
    }
  });
  if (axes[0] != x.rank() - 1) return normalized_over(as_real(x), gamma, beta, axes, epsilon);
  return apply(layer_normalization_op, operands(as_real(x), gamma, beta),
               NormalizationSpec{epsilon});
}

}  // namespace switchyard
