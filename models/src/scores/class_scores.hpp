#pragma once
// Metrics that score each class or column apart, and then average the scores.

#include "scores/metric.hpp"

namespace switchyard::detail {

MetricSpec f_score_metric(const metrics::FBetaScoreOptions& options);
MetricSpec r2_metric(const metrics::R2ScoreOptions& options);

struct IoUSettings {
  int classes = 0;
  std::optional<std::vector<int>> targets{};  // Otherwise all classes.
  std::optional<int> ignore_class{};
  bool sparse_y_true = true, sparse_y_pred = true;
  int axis = -1;
  std::optional<double> threshold{};  // Turns a score into class 0 or 1.
  bool cuts_weights = false;          // To whole numbers.
};
MetricSpec iou_metric(const IoUSettings& settings);

}  // namespace switchyard::detail
