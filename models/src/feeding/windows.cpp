#include "feeding/windows.hpp"

#include "core/elements.hpp"

namespace switchyard::detail {

const std::byte* window_data(const Array& values, const Windows& windows, Index number) {
  const Index row_bytes = values.size() / Index{values.shape()[0]} * bytes_of(values.dtype());
  return as_bytes(values.data()) + windows.starts[number] * row_bytes;
}

}  // namespace switchyard::detail
