#include "ops/presence.hpp"

#include "kernels/gradient_sum.hpp"
#include "kernels/kernel.hpp"
#include "ops/registry.hpp"

namespace switchyard::detail {
namespace {

void add_present_kernel(Kernel& k) {
  for (const Value* term : k.inputs())
    add_gradient(k.managed(0), *term, *k.context().arena, k.threads());
}

void or_zeros_kernel(Kernel& k) {
  if (k.in(0).present) return k.alias(0, 0);
  bool wanted = k.count() == 2;
  for (int i = 2; i < k.count(); ++i) wanted = wanted || k.in(i).present;
  if (!wanted || !k.in(1).present) return;
  k.allocate(0, k.in(1).shape);
  zero_bytes(k.out(0).data, k.out(0).bytes());
}

constinit const OpDef one_if_present_op{
    .name = "one_if_present",
    .flags = is_unfoldable | is_internal,
    .first_shape_only = 0,
    .infer = [](Inference& in) { in.outputs[0].shape = {}; },
    .kernel =
        [](Kernel& k) { visit_real(k.out(0).dtype, [&]<class T>(T) { *k.out(0).as<T>() = 1; }); },
    .gradient = no_gradient,
    .row_wise = never_row_wise};

// An input that was absent gets no gradient either.
Tensor gradient_if_present(const Backward& b, const Tensor& input) {
  return b.dy() * apply(one_if_present_op, {input});
}

Tensors add_present_gradient(const Backward& b) {
  Tensors gradients;
  for (const Tensor& x : b.inputs) gradients.push_back(gradient_if_present(b, x));
  return gradients;
}

constinit const OpDef add_present_op{.name = "add_present",
                                     .max_inputs = any_count,
                                     .flags = manages_outputs | is_unfoldable | is_internal,
                                     .infer = same_shape,
                                     .kernel = add_present_kernel,
                                     .gradient = add_present_gradient,
                                     .row_wise = row_wise_if_broadcast};

constinit const OpDef or_zeros_op{
    .name = "or_zeros",
    .min_inputs = 2,
    .max_inputs = any_count,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .first_shape_only = 1,
    .infer = [](Inference& in) { in.outputs[0].shape = in.shape(1); },
    .kernel = or_zeros_kernel,
    .gradient = [](const Backward& b) { return Tensors{gradient_if_present(b, b.x())}; },
    .row_wise = row_wise_if_broadcast};

constinit const OpDef never_present_op{
    .name = "never_present",
    .min_inputs = 0,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .infer = [](Inference& in) { in.outputs[0] = in.attributes<Type>(); },
    .kernel = [](Kernel& /*k*/) {},
    .row_wise = never_row_wise};

}  // namespace

Tensor never_present(const Type& type) { return apply(never_present_op, {}, type); }

Tensors terms_of(const Tensor& sum) {
  return node_of(sum).is(add_present_op) ? node_of(sum).copy_of_inputs() : Tensors{sum};
}

Tensor add_present(Tensors gradients) {
  return gradients.size() == 1 ? gradients[0] : apply(add_present_op, std::move(gradients));
}

Tensor or_zeros(const Tensor& gradient, const Tensor& like, const Tensors& siblings) {
  Tensors inputs{gradient, like};
  inputs.insert(inputs.end(), siblings.begin(), siblings.end());
  return apply(or_zeros_op, std::move(inputs));
}

OpList presence_ops() {
  return {&add_present_op, &or_zeros_op, &one_if_present_op, &never_present_op};
}

}  // namespace switchyard::detail
