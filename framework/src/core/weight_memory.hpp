#pragma once
// Arrays for weights, which are large and last long. Their memory comes from the system, is not
// taken until it is written, and goes back when they do, which the heap does not promise.

#include <string_view>
#include <switchyard/array.hpp>

namespace switchyard::detail {

Array weight_zeros(const Shape& shape, DType dtype);
Array weight_copy(const Array& values);

inline std::string_view bytes_in(const Array& values) {
  return {static_cast<const char*>(values.data()), values.size() * size_of(values.dtype())};
}

}  // namespace switchyard::detail
