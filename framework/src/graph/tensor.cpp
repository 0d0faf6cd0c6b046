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

Tensors Callable::operator()(const Tensors& inputs) const {
  require(defined(), "the function is empty");
  return function_(inputs);
}

void detail::check_input_count(std::size_t taken, std::size_t given) {
  require(taken == given, "the function takes {} tensors, but was given {}", taken, given);
}

}  // namespace switchyard
