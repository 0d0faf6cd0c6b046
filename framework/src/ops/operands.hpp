#pragma once
// Bringing a kernel's inputs into the form that the general kernels take.

#include "kernels/general.hpp"
#include "kernels/kernel.hpp"

namespace switchyard::detail {

// The values of `value`, broadcast to `shape`: its own memory, or scratch.
inline const void* expanded(Kernel& k, const Value& value, const Dims& shape) {
  const Index size = shape.product(0, shape.rank());
  if (value.size == size) return value.data;
  void* copy = k.scratch<std::byte>(size * bytes_of(value.dtype));
  copy_strided({shape, value.data, broadcast_strides(value.shape, shape), copy, shape.strides(),
                bytes_of(value.dtype)},
               k.tuned());
  return copy;
}

// The same, converted to T in scratch that the kernel may overwrite.
template <class T>
T* widened(Kernel& k, const Value& value, const Dims& shape) {
  const Index size = shape.product(0, shape.rank());
  T* wide = k.scratch<T>(size);
  convert(expanded(k, value, shape), value.dtype, wide, dtype_of<T>, size);
  return wide;
}

template <class T>
T* widened(Kernel& k, const Value& value) {
  return widened<T>(k, value, value.shape);
}

template <class T>
void narrow_into(const Value& output, const T* wide) {
  convert(wide, dtype_of<T>, output.data, output.dtype, output.size);
}

}  // namespace switchyard::detail
