#pragma once

#include <span>
#include <switchyard/metrics.hpp>

#include "config/config.hpp"

namespace switchyard::detail {

// A metric is sums, which add up over batches and processes, and a function of their totals.
struct MetricSpec {
  static const MetricSpec& of(const Metric& metric) { return *metric.spec_; }
  static Metric wrap(MetricSpec spec);
  // The class that `name` stands for, among those that are no loss; otherwise empty.
  static std::string class_named(std::string_view name);

  std::string name;
  // Tensors of fixed shapes. `mask` and `weights` may be undefined.
  std::function<Tensors(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights)>
      sums;
  // From the elements of all those tensors, in order.
  std::function<double(std::span<const double>)> result;
  Config config{};
  // Whether it is the mean of a function of each row or step. Keras 3 masks no other metric.
  bool is_mean = false;
};

inline double ratio_or_zero(double a, double b) { return b == 0 ? 0 : a / b; }

}  // namespace switchyard::detail
