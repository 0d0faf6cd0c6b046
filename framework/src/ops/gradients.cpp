#include "ops/gradients.hpp"

#include <switchyard/ops/gradients.hpp>

#include "graph/rows.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

constinit const OpDef stop_gradient_op{.name = "stop_gradient",
                                       .flags = is_view,
                                       .infer = same_shape,
                                       .gradient = no_gradient,
                                       .row_wise = always_row_wise};

void infer_gradients(Inference& in) {
  in.need_reals(0, 1);
  for (int i = 1; i < in.count(); ++i) {
    in.need_reals(i, i + 1);
    in.outputs[i - 1] = {in.dtype(i), in.inputs[i]->shape};
  }
}

}  // namespace

constinit const OpDef gradient_op{.name = "gradient",
                                  .min_inputs = 2,
                                  .max_inputs = any_count,
                                  .outputs = one_for_each_further_input,
                                  .flags = is_unfoldable | is_pinned,
                                  .infer = infer_gradients,
                                  .row_wise = never_row_wise};

constinit const OpDef identity_op{.name = "identity",
                                  .flags = is_view | is_internal | is_exported,
                                  .infer = same_shape,
                                  .gradient = pass_gradient,
                                  .row_wise = always_row_wise};

Tensor identity(const Tensor& x) { return is_real(x.dtype()) ? apply(identity_op, {x}) : x; }

Tensor without_identities(Tensor x) {
  while (node_of(x).is(identity_op)) x = Tensor(node_of(x).inputs[0]);
  return x;
}

OpList gradient_ops() { return {&gradient_op, &stop_gradient_op, &identity_op}; }

}  // namespace detail

Tensors ops::gradients(const Tensor& y, const Tensors& xs) {
  if (xs.empty()) return {};
  Tensors inputs = xs;
  inputs.insert(inputs.begin(), y);
  return detail::apply_multi(detail::gradient_op, std::move(inputs));
}

Tensor ops::stop_gradient(const Tensor& x) { return detail::apply(detail::stop_gradient_op, {x}); }

}  // namespace switchyard
