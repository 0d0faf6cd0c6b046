#include "runtime/kernel.hpp"

#include "core/random.hpp"

namespace switchyard::detail {

std::uint64_t Kernel::random_key() const {
  const std::vector<Index>& ints = attributes().ints;
  const std::uint64_t seed = ints[0] != 0 ? mix(ints[1], 0) : context_.seed;
  return mix(mix(seed, ints[2]), context_.step);
}

void Kernel::allocate(int output, const Dims& shape) {
  outputs_[output].set_shape(shape);
  allocate_value(outputs_[output], *context_.arena);
}

void Kernel::alias(int output, int input) { alias_value(outputs_[output], in(input)); }

Value borrow_value(const Array& array) {
  Value value;
  value.dtype = array.dtype();
  value.set_shape(Dims(array.shape()));
  value.data = const_cast<void*>(array.data());
  value.present = true;
  return value;
}

Array borrow_array(const Value& value) {
  return Array::borrow(value.data, value.shape.to_shape(), value.dtype);
}

}  // namespace switchyard::detail
