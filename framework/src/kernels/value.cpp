#include "kernels/value.hpp"

namespace switchyard::detail {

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
