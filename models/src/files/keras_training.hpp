#pragma once
// The losses, metrics and optimizer of a file from Keras, as the version that wrote it meant them.

#include <switchyard/training.hpp>

#include "config/config.hpp"

namespace switchyard::detail {

Loss keras_loss(const Config& config, bool is_keras2);
Metric keras_metric(const Config& config, bool is_keras2);
// `is_legacy` for the older optimizers of Keras 2, which were its only ones before 2.11.
Optimizer keras_optimizer(Config config, bool is_legacy);

}  // namespace switchyard::detail
