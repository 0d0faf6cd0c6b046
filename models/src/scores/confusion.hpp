#pragma once
// Metrics that count true and false positives.

#include "scores/metric.hpp"

namespace switchyard::detail {

MetricSpec precision_metric(const metrics::ConfusionOptions& options);
MetricSpec recall_metric(const metrics::ConfusionOptions& options);
// Of the predictions that are positive or negative, those that are right or wrong.
MetricSpec count_metric(const metrics::ConfusionOptions& options, bool is_right, bool is_positive);
MetricSpec auc_metric(const metrics::AUCOptions& options);

}  // namespace switchyard::detail
