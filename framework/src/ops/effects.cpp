#include "ops/effects.hpp"

#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "graph/ordering.hpp"
#include "kernels/kernel.hpp"
#include "ops/promotion.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

constinit const OpDef row_share_op{
    .name = "row_share",
    .min_inputs = 0,
    .flags = is_unfoldable | speaks_for_all_rows,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {float32, {}};
        },
    .kernel = [](Kernel& k) { *k.out(0).as<float>() = static_cast<float>(k.context().row_share); },
    .row_wise = never_row_wise};

struct CountedLoss {
  int number;
  DType dtype;
};

void one_if_counted_kernel(Kernel& k) {
  const LossInTurn loss{k.attributes<CountedLoss>().number, k.context().turn};
  if (!std::ranges::binary_search(*k.context().counted_losses, loss)) return;
  k.allocate(0, {});
  visit_real(k.out(0).dtype, [&]<class T>(T) { *k.out(0).as<T>() = 1; });
}

constinit const OpDef one_if_counted_op{
    .name = "one_if_counted",
    .min_inputs = 0,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {in.attributes<CountedLoss>().dtype, {}};
        },
    .kernel = one_if_counted_kernel,
    .row_wise = never_row_wise};

void infer_added_loss(Inference& in) {
  in.need_reals(1, 2);
  require(in.inputs[1]->shape.rank() == 0, "a loss must be a scalar");
  same_shape(in);
}

void infer_update(Inference& in) {
  in.need_reals(1, 3);
  const auto [kind, momentum] = in.attributes<UpdateSpec>();
  require(momentum >= 0 && momentum <= 1, "momentum must be in [0, 1], got {}", momentum);
  require(kind == UpdateKind::statistic || momentum == 0, "a state has no momentum");
  require(compatible(in.shape(1), in.shape(2)),
          "a state of shape {} cannot take values of shape {}", in.shape(1), in.shape(2));
  same_shape(in);
}

constexpr unsigned effect_flags = is_view | is_unfoldable | speaks_for_all_rows | has_effect;

}  // namespace

// Autodiff seeds the loss itself, when it differentiates a training step.
constinit const OpDef add_loss_op{.name = "add_loss",
                                  .min_inputs = 2,
                                  .flags = effect_flags,
                                  .saved = &saved_as<AddedLoss>,
                                  .infer = infer_added_loss,
                                  .gradient = pass_gradient,
                                  .row_wise = never_row_wise};

constinit const OpDef update_op{.name = "update",
                                .min_inputs = 3,
                                .flags = effect_flags,
                                .saved = &saved_as<UpdateSpec>,
                                .infer = infer_update,
                                .gradient = pass_gradient,
                                .row_wise = never_row_wise};

Tensor with_loss(const Tensor& carrier, const Tensor& loss, std::string name) {
  const Tensor weighted = ops::sum(loss) * apply(row_share_op, {});
  return with_mask(apply(add_loss_op, {carrier, weighted}, AddedLoss{0, std::move(name)}),
                   mask_of(carrier));
}

Tensor without_named_losses(Tensor x) {
  while (node_of(x).is(add_loss_op) && !node_of(x).attributes.as<AddedLoss>().name.empty())
    x = Tensor(node_of(x).inputs[0]);
  return x;
}

Tensor with_update(const Tensor& carrier, const Tensor& variable, const Tensor& value,
                   double momentum, UpdateKind kind) {
  require(node_of(variable).is(variable_op), "only a Variable can be updated");
  const Tensor passed = apply(update_op, {carrier, variable, cast_to(value, variable.dtype())},
                              UpdateSpec{kind, momentum});
  return with_mask(passed, mask_of(carrier));
}

bool is_state_update(const Node& node) {
  return node.is(update_op) && node.attributes.as<UpdateSpec>().kind == UpdateKind::state;
}

Tensors state_variables(const Function& graph) {
  Tensors variables;
  TensorSet seen;
  visit_nested(graph, [&](const Node& node) {
    if (is_state_update(node) && seen.insert(node.inputs[1]).second)
      variables.push_back(node.inputs[1]);
  });
  return variables;
}

Tensor one_if_counted(const Node& added_loss) {
  return apply(
      one_if_counted_op, {},
      CountedLoss{added_loss.attributes.as<AddedLoss>().number, added_loss.inputs[1].dtype()});
}

OpList effect_ops() {
  return {&row_share_op, &add_loss_op, &one_if_counted_op, &update_op, &training_op};
}

}  // namespace switchyard::detail
