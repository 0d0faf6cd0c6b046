#pragma once
// The built-in metrics: the options of each, and what it computes.

#include "config/fields.hpp"
#include "scores/class_scores.hpp"

namespace switchyard::detail {

// Every option that a metric may have. Each class lists those that it does.
struct MetricSettings {
  std::string name{};
  double threshold = 0.5;
  int k = 5;
  metrics::ConfusionOptions confusion{};
  metrics::AUCOptions auc{};
  int axis = -1;
  metrics::FBetaScoreOptions f_score{};
  metrics::R2ScoreOptions r2{};
  IoUSettings iou{};
};

struct MetricKind {
  const char* name;
  MetricSpec (*make)(const MetricSettings&);
  void (*fields)(Fields&, MetricSettings&) = [](Fields&, MetricSettings&) {};
  const char* default_name = nullptr;  // If it is not the class's in snake case.
};

// Throws if there is none.
const MetricKind& metric_kind_named(std::string_view name);
Metric make_metric(std::string_view class_name, const MetricSettings& settings);

}  // namespace switchyard::detail
