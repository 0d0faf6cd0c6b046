#pragma once
// Metrics that count true and false positives.

#include "training/metric.hpp"

namespace switchyard::detail {

MetricSpec precision_metric(const metrics::ConfusionOptions& options);
MetricSpec recall_metric(const metrics::ConfusionOptions& options);
MetricSpec auc_metric(const metrics::AUCOptions& options);

}  // namespace switchyard::detail
