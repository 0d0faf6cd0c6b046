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

#if HWY_TARGET != HWY_SCALAR
// A vector of quads that lie `step` apart.
template <class VectorTag>
HWY_INLINE hn::Vec<VectorTag> load_quads(VectorTag tag, const float* from, Index step) {
  constexpr Index quads = hn::MaxLanes(VectorTag()) / 4;
  if constexpr (quads == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<VectorTag> half;
    return hn::Combine(tag, load_quads(half, from + quads / 2 * step, step),
                       load_quads(half, from, step));
  }
}

// As many rows of `source` as a vector has lanes. The shuffles stay within quads, where they are
// cheap.
template <class VectorTag>
HWY_INLINE void transpose_strip(VectorTag tag, const float* source, Index source_stride,
                                Index depth, float* target, Index stride) {
  Index k = 0;
  for (; k + 4 <= depth; k += 4) {
    const auto r0 = load_quads(tag, source + k, 4 * source_stride);
    const auto r1 = load_quads(tag, source + source_stride + k, 4 * source_stride);
    const auto r2 = load_quads(tag, source + 2 * source_stride + k, 4 * source_stride);
    const auto r3 = load_quads(tag, source + 3 * source_stride + k, 4 * source_stride);
    const auto low02 = hn::InterleaveLower(tag, r0, r2);
    const auto low13 = hn::InterleaveLower(tag, r1, r3);
    const auto high02 = hn::InterleaveUpper(tag, r0, r2);
    const auto high13 = hn::InterleaveUpper(tag, r1, r3);
    float* out = target + k * stride;
    hn::StoreU(hn::InterleaveLower(tag, low02, low13), tag, out);
    hn::StoreU(hn::InterleaveUpper(tag, low02, low13), tag, out + stride);
    hn::StoreU(hn::InterleaveLower(tag, high02, high13), tag, out + 2 * stride);
    hn::StoreU(hn::InterleaveUpper(tag, high02, high13), tag, out + 3 * stride);
  }
  constexpr Index rows = hn::MaxLanes(VectorTag());
  for (; k < depth; ++k) {
    for (Index j = 0; j < rows; ++j) target[k * stride + j] = source[j * source_stride + k];
  }
}
#endif

// target[k * stride + j] = source[j * source_stride + k]
inline void transpose_block(const float* source, Index source_stride, Index depth, Index columns,
                            float* target, Index stride) {
  Index j = 0;
#if HWY_TARGET != HWY_SCALAR
  for (; j + lanes <= columns; j += lanes)
    transpose_strip(Tag(), source + j * source_stride, source_stride, depth, target + j, stride);
  for (; j + 4 <= columns; j += 4)
    transpose_strip(hn::Full128<float>(), source + j * source_stride, source_stride, depth,
                    target + j, stride);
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
