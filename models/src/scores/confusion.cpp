#include "scores/confusion.hpp"

#include <cmath>
#include <limits>
#include <switchyard/ops.hpp>

#include "config/config.hpp"
#include "ops/promotion.hpp"
#include "scores/targets.hpp"

namespace switchyard::detail {
namespace {

using namespace ops;

// The sums: for positives and then for negatives, the weight above each threshold, and in all.
class Counts {
 public:
  explicit Counts(std::span<const double> totals) : totals_(totals), size_(totals.size() / 2 - 1) {}

  static Tensors sums(const Tensor& labels, const Tensor& scores, const Tensor& factors,
                      const std::vector<float>& thresholds) {
    const Tensor above = cast(
        reshape(scores, {-1, 1}) > constant(Array::from(thresholds, {thresholds.size()})), float32);
    Tensors result;
    for (const Tensor& is_class : {labels != 0, labels == 0}) {
      const Tensor weights =
          cast(reshape(combined(cast(is_class, scores.dtype()), factors), {-1}), float32);
      result.insert(result.end(), {matmul(weights, above), sum(weights)});
    }
    return result;
  }

  std::size_t size() const { return size_; }
  double true_positives(std::size_t i) const { return totals_[i]; }
  double false_positives(std::size_t i) const { return totals_[size_ + 1 + i]; }
  double true_negatives(std::size_t i) const { return totals_.back() - false_positives(i); }
  double false_negatives(std::size_t i) const { return positives() - true_positives(i); }
  double predicted(std::size_t i) const { return true_positives(i) + false_positives(i); }
  double positives() const { return totals_[size_]; }
  double precision(std::size_t i) const { return ratio_or_zero(totals_[i], predicted(i)); }
  double recall(std::size_t i) const { return ratio_or_zero(totals_[i], positives()); }
  double false_positive_rate(std::size_t i) const {
    return ratio_or_zero(false_positives(i), totals_.back());
  }

 private:
  std::span<const double> totals_;
  std::size_t size_;
};

MetricSpec at_threshold(const metrics::ConfusionOptions& options,
                        double (Counts::*figure)(std::size_t) const) {
  const auto sums = [options](const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                              const Tensor& weights) {
    constexpr double lowest = std::numeric_limits<float>::lowest();
    Tensor scores = as_real(y_pred);
    Tensor labels = dense_targets(y_true, scores);
    if (options.top_k) {
      const Tensor is_top =
          any(one_hot(top_k(scores, *options.top_k).indices, scores.shape()[-1], boolean), -2);
      scores = where(is_top, scores, lowest);
    }
    if (options.class_id) {
      scores = take(scores, *options.class_id, -1);
      labels = take(labels, *options.class_id, -1);
    }
    const auto threshold =
        static_cast<float>(options.thresholds.value_or(options.top_k ? lowest : 0.5));
    return Counts::sums(labels, scores,
                        combined(spread_over(mask, scores), spread_over(weights, scores)),
                        {threshold});
  };
  return {
      {}, sums, [figure](std::span<const double> totals) { return (Counts(totals).*figure)(0); }};
}

// Between two thresholds, true positives are taken as linear in the predicted ones (Davis and
// Goadrich), since precision itself is not.
double interpolated_precision_area(const Counts& counts) {
  double area = 0;
  for (std::size_t i = 0; i + 1 < counts.size(); ++i) {
    const double gained = counts.true_positives(i) - counts.true_positives(i + 1);
    const double slope = ratio_or_zero(gained, counts.predicted(i) - counts.predicted(i + 1));
    const double intercept = counts.true_positives(i + 1) - slope * counts.predicted(i + 1);
    const double growth =
        counts.predicted(i + 1) > 0 ? counts.predicted(i) / counts.predicted(i + 1) : 1;
    area += ratio_or_zero(slope * (gained + intercept * std::log(growth)), counts.positives());
  }
  return area;
}

double area_under(const Counts& counts, const metrics::AUCOptions& options) {
  const bool is_roc = folded_name(options.curve) == "roc";
  const std::string method = folded_name(options.summation_method);
  if (!is_roc && method == "interpolation") return interpolated_precision_area(counts);
  const auto x = [&](std::size_t i) {
    return is_roc ? counts.false_positive_rate(i) : counts.recall(i);
  };
  const auto y = [&](std::size_t i) { return is_roc ? counts.recall(i) : counts.precision(i); };
  double area = 0;
  for (std::size_t i = 0; i + 1 < counts.size(); ++i) {
    const double height = method == "minoring"   ? std::min(y(i), y(i + 1))
                          : method == "majoring" ? std::max(y(i), y(i + 1))
                                                 : (y(i) + y(i + 1)) / 2;
    area += (x(i) - x(i + 1)) * height;
  }
  return area;
}

}  // namespace

MetricSpec precision_metric(const metrics::ConfusionOptions& options) {
  return at_threshold(options, &Counts::precision);
}

MetricSpec recall_metric(const metrics::ConfusionOptions& options) {
  return at_threshold(options, &Counts::recall);
}

MetricSpec count_metric(const metrics::ConfusionOptions& options, bool is_right, bool is_positive) {
  if (is_right)
    return at_threshold(options, is_positive ? &Counts::true_positives : &Counts::true_negatives);
  return at_threshold(options, is_positive ? &Counts::false_positives : &Counts::false_negatives);
}

MetricSpec auc_metric(const metrics::AUCOptions& options) {
  const int count = options.num_thresholds;
  require(count >= 2 && count <= 1'000'000, "num_thresholds must be from 2 to a million, got {}",
          count);
  position_among("curve", folded_name(options.curve), {"roc", "pr"});
  position_among("summation_method", folded_name(options.summation_method),
                 {"interpolation", "minoring", "majoring"});
  std::vector<float> thresholds;
  for (int i = 0; i < count; ++i) thresholds.push_back(static_cast<float>(i / (count - 1.0)));
  thresholds.front() = -1e-7F;
  thresholds.back() = 1 + 1e-7F;
  const auto sums = [thresholds, from_logits = options.from_logits](
                        const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights) {
    const Tensor scores = from_logits ? sigmoid(y_pred) : as_real(y_pred);
    return Counts::sums(dense_targets(y_true, scores), scores,
                        combined(spread_over(mask, scores), spread_over(weights, scores)),
                        thresholds);
  };
  return {{}, sums, [options](std::span<const double> totals) {
            return area_under(Counts(totals), options);
          }};
}

}  // namespace switchyard::detail
