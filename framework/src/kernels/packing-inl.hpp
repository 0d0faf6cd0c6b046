// Lays out the right side of a product for the register tile, once for each SIMD target.
#if defined(SWITCHYARD_PACKING_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef SWITCHYARD_PACKING_INL
#undef SWITCHYARD_PACKING_INL
#else
#define SWITCHYARD_PACKING_INL
#endif

#include "kernels/product.hpp"
#include "kernels/tile-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace switchyard::detail::HWY_NAMESPACE {

// target[k * stride + j] = source[j * source_stride + k]
inline void transpose_block(const float* source, Index source_stride, Index depth, Index columns,
                            float* target, Index stride) {
  Index j = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::Full128<float> quad;
  for (; j + 4 <= columns; j += 4) {
    const float* in = source + j * source_stride;
    Index k = 0;
    for (; k + 4 <= depth; k += 4) {
      const auto r0 = hn::LoadU(quad, in + k);
      const auto r1 = hn::LoadU(quad, in + source_stride + k);
      const auto r2 = hn::LoadU(quad, in + 2 * source_stride + k);
      const auto r3 = hn::LoadU(quad, in + 3 * source_stride + k);
      const auto low02 = hn::InterleaveLower(quad, r0, r2);
      const auto low13 = hn::InterleaveLower(quad, r1, r3);
      const auto high02 = hn::InterleaveUpper(quad, r0, r2);
      const auto high13 = hn::InterleaveUpper(quad, r1, r3);
      float* out = target + k * stride + j;
      hn::StoreU(hn::InterleaveLower(quad, low02, low13), quad, out);
      hn::StoreU(hn::InterleaveUpper(quad, low02, low13), quad, out + stride);
      hn::StoreU(hn::InterleaveLower(quad, high02, high13), quad, out + 2 * stride);
      hn::StoreU(hn::InterleaveUpper(quad, high02, high13), quad, out + 3 * stride);
    }
    for (; k < depth; ++k) {
      for (Index i = 0; i < 4; ++i) target[k * stride + j + i] = in[i * source_stride + k];
    }
  }
#endif
  for (; j < columns; ++j) {
    for (Index k = 0; k < depth; ++k) target[k * stride + j] = source[j * source_stride + k];
  }
}

// Copies part of b into rows of whole vectors, padded with zeros.
inline void pack_panel(const Matrix<float>& b, Index first_k, Index depth, Index first_column,
                       Index columns, float* packed) {
  const Index stride = round_up(columns, lanes);
  if (b.transposed) {
    for (Index k = 0; k < depth && stride != columns; ++k)
      store(hn::Zero(Tag()), packed + (k + 1) * stride - lanes);
    return transpose_block(b.data + first_column * b.stride + first_k, b.stride, depth, columns,
                           packed, stride);
  }
  for (Index k = 0; k < depth; ++k) {
    const float* row = b.data + (first_k + k) * b.stride + first_column;
    for_vectors(columns, [&](Index j, Index n)
                             HWY_ATTR { store(load(row + j, n), packed + k * stride + j); });
  }
}

}  // namespace switchyard::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
