#include "graph/effects.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {
namespace {

const OpDef row_share_op{
    .name = "row_share",
    .min_inputs = 0,
    .flags = is_unfoldable,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {float32, {}};
        },
    .kernel = [](Kernel& k) { *k.out(0).as<float>() = static_cast<float>(k.row_share()); }};

}  // namespace

// Autodiff seeds the loss itself, when it differentiates a training step.
const OpDef add_loss_op{.name = "add_loss",
                        .min_inputs = 2,
                        .flags = is_view | is_unfoldable,
                        .infer =
                            [](Inference& in) {
                              in.need_reals(1, 2);
                              require(in.inputs[1]->shape.rank() == 0, "a loss must be a scalar");
                              same_shape(in);
                            },
                        .gradient = pass_gradient};

const OpDef update_op{.name = "update",
                      .min_inputs = 3,
                      .flags = is_view | is_unfoldable | is_internal,
                      .infer =
                          [](Inference& in) {
                            in.need_reals(1, 3);
                            require(compatible(in.shape(1), in.shape(2)),
                                    "a state of shape {} cannot take values of shape {}",
                                    in.shape(1), in.shape(2));
                            same_shape(in);
                          },
                      .gradient = pass_gradient};

Tensor with_loss(const Tensor& carrier, const Tensor& loss) {
  const Tensor weighted = ops::sum(loss) * apply(row_share_op, {});
  return with_mask(apply(add_loss_op, {carrier, weighted}), mask_of(carrier));
}

Tensor with_update(const Tensor& carrier, const Variable& variable, const Tensor& value,
                   double momentum, UpdateKind kind) {
  const Tensor passed = apply(update_op, {carrier, variable, cast_to(value, variable.dtype())},
                              {.ints = {static_cast<Index>(kind)}, .reals = {momentum}});
  return with_mask(passed, mask_of(carrier));
}

bool is_state_update(const Node& node) {
  return node.is(update_op) && node.attributes.ints[0] == static_cast<Index>(UpdateKind::state);
}

OpList effect_ops() { return {&row_share_op, &add_loss_op, &update_op, &training_op}; }

}  // namespace switchyard::detail
