#include "core/weight_memory.hpp"

#include "core/elements.hpp"
#include "core/memory.hpp"

namespace switchyard::detail {

struct ArrayAccess {
  static Array owning(std::shared_ptr<void> memory, const Shape& shape, DType dtype) {
    Array array = Array::borrow(memory.get(), shape, dtype);
    array.owner_ = std::move(memory);
    return array;
  }
};

Array weight_zeros(const Shape& shape, DType dtype) {
  // Below this, whole pages would waste too much.
  constexpr Index least_mapped_bytes = Index{1} << 16;
  const Index bytes = shape.size() * bytes_of(dtype);
  if (bytes < least_mapped_bytes) return Array::zeros(shape, dtype);
  return ArrayAccess::owning(zeroed_pages(bytes), shape, dtype);
}

Array weight_copy(const Array& values) {
  Array copy = weight_zeros(values.shape(), values.dtype());
  const Index bytes = values.size() * bytes_of(values.dtype());
  ask_for_pages_now(copy.mutable_data(), bytes);
  copy_bytes(copy.mutable_data(), values.data(), bytes);
  return copy;
}

}  // namespace switchyard::detail
