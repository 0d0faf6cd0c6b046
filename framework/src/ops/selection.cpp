// where and cast.
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/elementwise.hpp"
#include "ops/internal.hpp"
#include "ops/operands.hpp"
#include "ops/registry.hpp"

namespace switchyard {
namespace detail {
namespace {

void infer_where(Inference& in) {
  require(in.dtype(0) == boolean, "the condition must be bool, got {}", in.dtype(0));
  in.need_same_dtype(1, 3);
  in.outputs[0].dtype = in.dtype(1);
  in.outputs[0].shape = broadcast(broadcast(in.shape(0), in.shape(1)), in.shape(2));
}

void where_kernel(Kernel& k) {
  if (run_as_formula(k)) return;
  const Value& y = k.out(0);
  visit_dtype(y.dtype, [&]<class T>(T) {
    const auto* condition = static_cast<const std::uint8_t*>(expanded(k, k.in(0), y.shape));
    const auto* a = static_cast<const T*>(expanded(k, k.in(1), y.shape));
    const auto* b = static_cast<const T*>(expanded(k, k.in(2), y.shape));
    T* out = y.as<T>();
    for (Index i = 0, size = y.size; i < size; ++i) {
      const T if_true = a[i];
      const T if_false = b[i];
      out[i] = condition[i] != 0 ? if_true : if_false;
    }
  });
}

Tensors where_gradient(const Backward& b) {
  return {{},
          unbroadcast(b, 1, ops::where(b.inputs[0], b.dy(), 0)),
          unbroadcast(b, 2, ops::where(b.inputs[0], 0, b.dy()))};
}

constinit const OpDef where_op{.name = "where",
                               .min_inputs = 3,
                               .infer = infer_where,
                               .kernel = where_kernel,
                               .gradient = where_gradient,
                               .row_wise = row_wise_if_broadcast,
                               .math = Math::where};

constinit const OpDef cast_op{
    .name = "cast",
    .saved = &saved_as<OutputDType>,
    .infer =
        [](Inference& in) {
          in.outputs[0].dtype = in.attributes<OutputDType>().dtype;
          same_shape(in);
        },
    .kernel =
        [](Kernel& k) {
          convert(k.in(0).data, k.in(0).dtype, k.out(0).data, k.out(0).dtype, k.out(0).size);
        },
    .gradient = [](const Backward& b) { return Tensors{cast_to(b.dy(), b.x().dtype())}; },
    .row_wise = always_row_wise,
    .math = Math::copy};

}  // namespace

OpList selection_ops() { return {&where_op, &cast_op}; }

}  // namespace detail

using namespace detail;

Tensor ops::where(const Tensor& condition, const Operand& if_true, const Operand& if_false) {
  auto [a, b] = TensorAccess::promote(if_true, if_false, boolean);
  return apply(where_op, {cast_to(condition, boolean), std::move(a), std::move(b)});
}

Tensor ops::cast(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? with_mask(x, {}) : apply(cast_op, {x}, OutputDType{dtype});
}

}  // namespace switchyard
