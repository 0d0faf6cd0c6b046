#include "scores/class_scores.hpp"

#include <cmath>
#include <numeric>
#include <switchyard/ops.hpp>

#include "ops/internal.hpp"
#include "scores/targets.hpp"

namespace switchyard::detail {
namespace {

using namespace ops;
using Numbers = std::span<const double>;

// The totals are `parts` lists of equal length.
Numbers part_of(Numbers totals, std::size_t part, std::size_t parts) {
  return totals.subspan(totals.size() / parts * part, totals.size() / parts);
}

double total_of(Numbers values) { return std::accumulate(values.begin(), values.end(), 0.0); }

Tensor with_columns(const Tensor& y_pred) {
  const Tensor scores = y_pred.rank() < 2 ? expand_dims(as_real(y_pred), -1) : as_real(y_pred);
  require(dims_of(scores).back() > 0, "the metric needs a fixed last axis, got shape {}",
          dims_of(scores));
  return scores;
}

// Of each of `terms`, over all axes but the last.
Tensors column_sums(const Tensors& terms, const Tensor& mask, const Tensor& weights) {
  const Tensor factors = combined(spread_over(mask, terms[0]), spread_over(weights, terms[0]));
  std::vector<int> axes(terms[0].rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  Tensors sums;
  for (const Tensor& term : terms) sums.push_back(sum(combined(term, factors), axes));
  return sums;
}

double f_score(double hits, double predicted, double actual, double beta) {
  const double precision = hits / (predicted + epsilon);
  const double recall = hits / (actual + epsilon);
  return (1 + beta * beta) * precision * recall / (beta * beta * precision + recall + epsilon);
}

double average_f_score(Numbers totals, const metrics::FBetaScoreOptions& options) {
  const Numbers hits = part_of(totals, 0, 3);
  const Numbers predicted = part_of(totals, 1, 3);
  const Numbers actual = part_of(totals, 2, 3);
  if (options.average == "micro")
    return f_score(total_of(hits), total_of(predicted), total_of(actual), options.beta);
  double scores = 0;
  double weights = 0;
  for (std::size_t i = 0; i < hits.size(); ++i) {
    const double weight = options.average == "weighted" ? actual[i] : 1;
    scores += weight * f_score(hits[i], predicted[i], actual[i], options.beta);
    weights += weight;
  }
  return ratio_or_zero(scores, weights);
}

// The last total counts the targets.
double average_r2(Numbers totals, const metrics::R2ScoreOptions& options) {
  const Numbers sums = totals.first(totals.size() - 1);
  double scores = 0;
  double weights = 0;
  for (std::size_t i = 0; i < sums.size() / 4; ++i) {
    const auto at = [&](std::size_t part) { return part_of(sums, part, 4)[i]; };
    const double squares = at(2);
    const double errors = at(3);
    double spread = squares - at(1) * at(1) / at(0);
    if (spread < 1e-13 * squares) spread = 0;  // Only rounding: the targets are all the same.
    const double score = 1 - errors / spread;
    const double weight = options.class_aggregation == "uniform_average" ? 1 : spread;
    scores += std::isinf(score) ? 0 : weight * score;
    weights += weight;
  }
  const double score = scores / weights;
  const double freedom = totals.back() - 1 - options.num_regressors;
  return freedom > 0 ? 1 - (1 - score) * (totals.back() - 1) / freedom : score;
}

// For each class, the intersection and then the union.
Tensors overlaps(const IoUSettings& settings, const Tensor& y_true, const Tensor& y_pred,
                 const Tensor& mask, const Tensor& weights) {
  const Tensor predicted = cast(settings.threshold       ? y_pred >= *settings.threshold
                                : settings.sparse_y_pred ? y_pred
                                                         : argmax(y_pred, settings.axis),
                                float32);
  const Tensor actual =
      dense_targets(settings.sparse_y_true ? y_true : argmax(y_true, settings.axis), predicted);
  const Tensor labels = cast(reshape(actual, {-1}), int32);
  const Tensor choices = cast(reshape(predicted, {-1}), int32);

  Tensor counts = (minimum(labels, choices) >= 0) & (maximum(labels, choices) < settings.classes);
  if (settings.ignore_class) counts = counts & (labels != *settings.ignore_class);
  counts = cast(counts, float32);
  const bool cuts_weights = weights.defined() && settings.cuts_weights;
  const Tensor factors =
      combined(spread_over(mask, predicted),
               spread_over(cuts_weights ? cast(weights, int32) : weights, predicted));
  if (factors.defined()) counts *= reshape(factors, {-1});

  const Tensor hits = where(labels == choices, counts, 0);
  const Tensor is_label = one_hot(labels, settings.classes);
  return {matmul(hits, is_label),
          matmul(counts, is_label) + matmul(counts - hits, one_hot(choices, settings.classes))};
}

}  // namespace

MetricSpec f_score_metric(const metrics::FBetaScoreOptions& options) {
  position_among("average", options.average, {"macro", "micro", "weighted"});
  require(options.beta > 0, "beta must be positive, got {}", options.beta);
  const double threshold = options.threshold.value_or(1);
  require(threshold > 0 && threshold <= 1, "threshold must be in (0, 1], got {}", threshold);
  const auto sums = [options](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                              const Tensor& weights) {
    const Tensor scores = with_columns(y_pred);
    const Tensor actual = dense_targets(y_true, scores);
    // A row of zeros predicts nothing.
    const Tensor predicted =
        cast(options.threshold ? scores > *options.threshold
                               : (scores >= max(scores, -1, true)) & (ops::abs(scores) > 1e-9),
             scores.dtype());
    return column_sums({predicted * actual, predicted, actual}, mask, weights);
  };
  return {{}, sums, [options](Numbers totals) { return average_f_score(totals, options); }};
}

MetricSpec r2_metric(const metrics::R2ScoreOptions& options) {
  position_among("class_aggregation", options.class_aggregation,
                 {"uniform_average", "variance_weighted_average"});
  require(options.num_regressors >= 0, "num_regressors cannot be {}", options.num_regressors);
  const auto sums = [](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                       const Tensor& weights) {
    // The spread is a difference of large sums, which float32 would lose.
    const Tensor predicted = cast(with_columns(y_pred), float64);
    const Tensor actual = dense_targets(y_true, predicted);
    Tensors result = column_sums(
        {ones_like(predicted), actual, square(actual), square(actual - predicted)}, mask, weights);
    result.push_back(size(predicted));
    return result;
  };
  return {{}, sums, [options](Numbers totals) { return average_r2(totals, options); }};
}

MetricSpec iou_metric(const IoUSettings& settings) {
  require(settings.classes >= 1 && settings.classes <= 1'000'000,
          "num_classes must be from 1 to a million, got {}", settings.classes);
  std::vector<int> targets(settings.classes);
  std::iota(targets.begin(), targets.end(), 0);
  if (settings.targets) targets = *settings.targets;
  require(!targets.empty(), "target_class_ids is empty");
  for (const int target : targets) {
    require(target >= 0 && target < settings.classes, "target class {} is outside [0, {})", target,
            settings.classes);
  }
  const auto result = [targets](Numbers totals) {
    double scores = 0;
    double present = 0;
    for (const int target : targets) {
      const double either = part_of(totals, 1, 2)[target];
      if (either <= 1e-9) continue;
      scores += part_of(totals, 0, 2)[target] / either;
      present += 1;
    }
    return ratio_or_zero(scores, present);
  };
  return {{}, std::bind_front(overlaps, settings), result};
}

}  // namespace switchyard::detail
