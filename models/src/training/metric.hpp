#pragma once

#include <span>
#include <switchyard/metrics.hpp>

#include "config/config.hpp"

namespace switchyard::detail {

// A metric is sums, which add up over batches and processes, and a function of their totals.
struct MetricSpec {
  static const MetricSpec& of(const Metric& metric) { return *metric.spec_; }
  static Metric wrap(MetricSpec spec);

  std::string name;
  // Tensors of fixed shapes. `mask` and `weights` may be undefined.
  std::function<Tensors(const Tensor& y_true, const Tensor& y_pred, const Tensor& mask,
                        const Tensor& weights)>
      sums;
  // From the elements of all those tensors, in order.
  std::function<double(std::span<const double>)> result;
  Config config{};
};

}  // namespace switchyard::detail
