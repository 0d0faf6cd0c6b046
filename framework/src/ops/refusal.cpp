#include "ops/refusal.hpp"

#include "graph/rows.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {
namespace {

struct RefusalSpec {
  std::string message;
};

constinit const OpDef refusal_op{
    .name = "refusal",
    .flags = is_unfoldable | is_internal,
    .infer = same_shape,
    .kernel = [](Kernel& k) { throw Error(k.attributes<RefusalSpec>().message); },
    .gradient = pass_gradient,
    .row_wise = always_row_wise};

}  // namespace

Tensor refused(const Tensor& x, std::string message) {
  return apply(refusal_op, {x}, RefusalSpec{std::move(message)});
}

}  // namespace switchyard::detail
