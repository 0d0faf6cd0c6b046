#include "ops/promotion.hpp"

#include <switchyard/ops/math.hpp>

#include "graph/leaves.hpp"

namespace switchyard::detail {

Tensor cast_to(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : ops::cast(x, dtype);
}

Tensor at_least(DType floor, const Tensor& x) { return cast_to(x, promote(x.dtype(), floor)); }

std::pair<Tensor, Tensor> TensorAccess::promote(const Operand& a, const Operand& b, DType floor) {
  // A number asks only for its kind: any real dtype, or an integer one that holds it.
  const auto demand = [](const Operand& x) {
    if (!x.is_number_) return x.tensor_.dtype();
    if (is_real(x.kind_)) return float32;
    if (x.kind_ == boolean) return boolean;
    return x.integer_ == static_cast<std::int32_t>(x.integer_) ? int32 : int64;
  };
  const DType dtype = detail::promote(detail::promote(demand(a), demand(b)), floor);
  const auto tensor = [&](const Operand& x) {
    if (!x.is_number_) return cast_to(x.tensor_, dtype);
    return make_constant((is_real(x.kind_) ? Array(x.real_) : Array(x.integer_)).astype(dtype));
  };
  return {tensor(a), tensor(b)};
}

}  // namespace switchyard::detail
