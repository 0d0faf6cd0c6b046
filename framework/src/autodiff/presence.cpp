#include "autodiff/presence.hpp"

#include "kernels/accumulate.hpp"
#include "runtime/kernel.hpp"

namespace switchyard::detail {
namespace {

void add_present_kernel(Kernel& k) {
  int first = -1;
  bool allocated = false;
  for (int i = 0; i < k.count(); ++i) {
    if (!k.in(i).present) continue;
    if (first < 0) {
      first = i;
      continue;
    }
    require(k.in(i).shape == k.in(first).shape, "gradients of shapes {} and {} meet",
            k.in(first).shape, k.in(i).shape);
    if (!allocated) k.allocate(0, k.in(first).shape);
    add_arrays(k.in(i).dtype, allocated ? k.out(0).data : k.in(first).data, k.in(i).data,
               k.out(0).data, k.in(i).size);
    allocated = true;
  }
  if (first >= 0 && !allocated) k.alias(0, first);
}

void or_zeros_kernel(Kernel& k) {
  if (k.in(0).present) return k.alias(0, 0);
  bool wanted = k.count() == 2;
  for (int i = 2; i < k.count(); ++i) wanted = wanted || k.in(i).present;
  if (!wanted || !k.in(1).present) return;
  k.allocate(0, k.in(1).shape);
  zero_bytes(k.out(0).data, k.out(0).bytes());
}

const OpDef add_present_op{.name = "add_present",
                           .max_inputs = any_count,
                           .flags = manages_outputs | is_unfoldable | is_internal,
                           .infer = same_shape,
                           .kernel = add_present_kernel,
                           .gradient = [](const Backward& b) {
                             Tensors gradients;
                             // An input that was absent gets no gradient either.
                             for (const Tensor& x : b.inputs) {
                               gradients.push_back(b.dy() * one_if_present(x, x.dtype()));
                             }
                             return gradients;
                           }};

const OpDef or_zeros_op{
    .name = "or_zeros",
    .min_inputs = 2,
    .max_inputs = any_count,
    .flags = manages_outputs | is_unfoldable | is_internal,
    .first_shape_only = 1,
    .infer = [](Inference& in) { in.outputs[0].shape = in.shape(1); },
    .kernel = or_zeros_kernel,
    .gradient =
        [](const Backward& b) { return Tensors{b.dy() * one_if_present(b.x(), b.x().dtype())}; }};

// ints[0] is the dtype. The executor decides whether it is present.
constexpr OpDef scalar_one(std::string_view name) {
  return {
      .name = name,
      .flags = is_unfoldable | is_internal,
      .first_shape_only = 0,
      .infer =
          [](Inference& in) {
            in.outputs[0] = {in.attributes.dtype(0), {}};
          },
      .kernel =
          [](Kernel& k) { visit_real(k.out(0).dtype, [&]<class T>(T) { *k.out(0).as<T>() = 1; }); },
      .gradient = no_gradient};
}

const OpDef one_if_present_op = scalar_one("one_if_present");

}  // namespace

const OpDef one_if_used_op = scalar_one("one_if_used");

Tensor add_present(Tensors gradients) {
  return gradients.size() == 1 ? gradients[0] : apply(add_present_op, std::move(gradients));
}

Tensor or_zeros(const Tensor& gradient, const Tensor& like, const Tensors& siblings) {
  Tensors inputs{gradient, like};
  inputs.insert(inputs.end(), siblings.begin(), siblings.end());
  return apply(or_zeros_op, std::move(inputs));
}

Tensor one_if_present(const Tensor& gradient, DType dtype) {
  return apply(one_if_present_op, {gradient}, {.ints = {static_cast<Index>(dtype)}});
}

Tensor one_if_used(const Tensor& value, DType dtype) {
  return apply(one_if_used_op, {value}, {.ints = {static_cast<Index>(dtype)}});
}

OpList presence_ops() { return {&add_present_op, &or_zeros_op, &one_if_present_op}; }

}  // namespace switchyard::detail
