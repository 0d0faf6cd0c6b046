#include "kernels/strided.hpp"

#include <cstring>

#include "kernels/general.hpp"

namespace switchyard::detail {
namespace {

// memcpy of a constant size is one move, and is valid for any element type.
template <Index bytes>
void copy_elements(const StridedCopy& copy) {
  const StridedLoop<2> loop(copy.shape, {copy.source_strides, copy.target_strides});
  const Index columns = loop.columns();
  const Index from_step = loop.column_stride(0) * bytes;
  const Index to_step = loop.column_stride(1) * bytes;
  for (Index plane = 0; plane < loop.planes(); ++plane) {
    const auto offsets = loop.plane_offsets(plane);
    for (Index row = 0; row < loop.rows(); ++row) {
      const std::byte* from =
          as_bytes(copy.source) + (offsets[0] + row * loop.row_stride(0)) * bytes;
      std::byte* to = as_bytes(copy.target) + (offsets[1] + row * loop.row_stride(1)) * bytes;
      if (from_step == bytes && to_step == bytes) {
        std::memcpy(to, from, columns * bytes);
      } else if (from_step == 0 && to_step == bytes) {
        std::array<std::byte, bytes> value{};
        std::memcpy(value.data(), from, bytes);
        for (Index i = 0; i < columns; ++i) std::memcpy(to + i * bytes, value.data(), bytes);
      } else {
        for (Index i = 0; i < columns; ++i)
          std::memcpy(to + i * to_step, from + i * from_step, bytes);
      }
    }
  }
}

}  // namespace

void copy_strided(const StridedCopy& copy, bool tuned) {
  if (copy.shape.product(0, copy.shape.rank()) == 0) return;
  if (!tuned) return general_copy(copy);
  if (copy.element_bytes == 1) return copy_elements<1>(copy);
  if (copy.element_bytes == 4) return copy_elements<4>(copy);
  copy_elements<8>(copy);
}

}  // namespace switchyard::detail
