#include "ops/refusal.hpp"

#include "graph/leaves.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

void infer_refusal(Inference& in) {
  require(in.dtype(1) == boolean, "the condition must be bool, got {}", in.dtype(1));
  same_shape(in);
}

void refusal_kernel(Kernel& k) {
  const std::span flags(k.in(1).as<bool>(), k.in(1).size);
  if (std::ranges::count(flags, true) > 0) fail("{}", k.attributes<RefusalSpec>().message);
}

constinit const OpDef refusal_op{.name = "refusal",
                                 .min_inputs = 2,
                                 .flags = is_view | is_unfoldable | is_internal | is_exported,
                                 .saved = &saved_as<RefusalSpec>,
                                 .infer = infer_refusal,
                                 .kernel = refusal_kernel,
                                 .gradient = pass_gradient,
                                 .row_wise = row_wise_if_broadcast};

}  // namespace

Tensor refused_if(const Tensor& condition, const Tensor& x, std::string message) {
  return apply(refusal_op, {x, condition}, RefusalSpec{std::move(message)});
}

Tensor refused(const Tensor& x, std::string message) {
  return refused_if(scalar(1, boolean), x, std::move(message));
}

OpList refusal_ops() { return {&refusal_op}; }

}  // namespace switchyard::detail
