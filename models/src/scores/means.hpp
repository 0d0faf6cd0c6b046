#pragma once
// Metrics that are the mean of a value for each row or step.

#include "scores/loss.hpp"
#include "scores/metric.hpp"

namespace switchyard::detail {

using PairFunction = std::function<Tensor(const Tensor& y_true, const Tensor& y_pred)>;

MetricSpec mean_of(PairFunction function);
MetricSpec mean_of_loss(const Loss& loss);
// Keras reduces a loss object over each batch, and lets every batch count the same.
MetricSpec mean_of_batch_losses(const Loss& loss);
// Which of binary, sparse and categorical a short name stands for. Branches of different widths
// leave that to each run.
MetricSpec mean_by_shapes(const std::string& suffix);

}  // namespace switchyard::detail
