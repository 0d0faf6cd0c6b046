#pragma once

#include <switchyard/tensor.hpp>

#include "distributed/cluster.hpp"

namespace switchyard::detail {

// The sum of a scalar over the processes, as an op. It makes a loss's divisor that of the whole
// batch, so that the processes' losses and gradients simply add up. The op must not run once
// `cluster` has gone.
Tensor sum_over_processes(Cluster& cluster, const Tensor& count);

}  // namespace switchyard::detail
