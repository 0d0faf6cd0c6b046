#include "distributed/process_sum.hpp"

#include <switchyard/ops.hpp>

#include "graph/rows.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {
namespace {

struct ProcessSum {
  Cluster* cluster;
};

void process_sum_kernel(Kernel& k) {
  *k.out(0).as<double>() = k.attributes<ProcessSum>().cluster->sum(*k.in(0).as<double>());
}

constinit const OpDef process_sum_op{.name = "process_sum",
                                     .flags = is_unfoldable | is_pinned | is_internal,
                                     .infer = same_shape,
                                     .kernel = process_sum_kernel,
                                     .gradient = no_gradient,
                                     .row_wise = never_row_wise};

}  // namespace

Tensor sum_over_processes(Cluster& cluster, const Tensor& count) {
  const Tensor sum = apply(process_sum_op, {ops::cast(count, float64)}, ProcessSum{&cluster});
  return ops::cast(sum, count.dtype());
}

}  // namespace switchyard::detail
