#include <switchyard/callable.hpp>
#include <switchyard/tensor.hpp>

#include "graph/leaves.hpp"

namespace switchyard {

using namespace detail;

DType Tensor::dtype() const { return type_of(*this).dtype; }

Shape Tensor::shape() const {
  ++static_reads().sizes;
  return dims_of(*this).to_shape();
}

int Tensor::rank() const {
  ++static_reads().ranks;
  return dims_of(*this).to_shape().rank();
}

std::pair<Tensor, Tensor> TensorAccess::promote(const Operand& a, const Operand& b, DType floor) {
  // A number asks only for its kind: any real dtype, or an integer one that holds it.
  const auto demand = [](const Operand& x) {
    if (!x.is_number_) return x.tensor_.dtype();
    if (is_real(x.kind_)) return float32;
    if (x.kind_ == boolean) return boolean;
    return x.integer_ == static_cast<std::int32_t>(x.integer_) ? int32 : int64;
  };
  const DType dtype = std::max({demand(a), demand(b), floor});
  const auto tensor = [&](const Operand& x) {
    if (!x.is_number_) return cast_to(x.tensor_, dtype);
    return make_constant((is_real(x.kind_) ? Array(x.real_) : Array(x.integer_)).astype(dtype));
  };
  return {tensor(a), tensor(b)};
}

Tensors Callable::operator()(const Tensors& inputs) const {
  require(defined(), "the function is empty");
  return function_(inputs);
}

void detail::check_input_count(std::size_t taken, std::size_t given) {
  require(taken == given, "the function takes {} tensors, but was given {}", taken, given);
}

}  // namespace switchyard
