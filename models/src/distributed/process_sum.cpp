#include "distributed/process_sum.hpp"

#include <bit>
#include <switchyard/ops.hpp>

#include "graph/op.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {
namespace {

// Its one attribute is the cluster's address. It never reaches a file.
const OpDef process_sum_op{.name = "process_sum",
                           .flags = is_unfoldable | is_pinned | is_internal,
                           .infer = same_shape,
                           .kernel =
                               [](Kernel& k) {
                                 auto* cluster = std::bit_cast<Cluster*>(k.attributes().ints[0]);
                                 *k.out(0).as<double>() = cluster->sum(*k.in(0).as<double>());
                               },
                           .gradient = no_gradient};

}  // namespace

Tensor sum_over_processes(Cluster& cluster, const Tensor& count) {
  const Tensor sum = apply(process_sum_op, {ops::cast(count, float64)},
                           {.ints = {std::bit_cast<Index>(&cluster)}});
  return ops::cast(sum, count.dtype());
}

}  // namespace switchyard::detail
