#include <switchyard/xtensor.hpp>

#include "kernels/general.hpp"

namespace switchyard::detail {
namespace {

template <class T>
auto flat(T* data, Index count) {
  const auto size = static_cast<std::size_t>(count);
  return xt::adapt(data, size, xt::no_ownership(), std::array{size});
}

// `shape` padded to the largest rank, so that one instantiation serves every tensor.
template <class T>
auto strided(T* data, const Dims& shape, const Dims& strides) {
  std::array<std::size_t, Shape::max_rank> sizes{};
  std::array<std::ptrdiff_t, Shape::max_rank> steps{};
  sizes.fill(1);
  const int offset = Shape::max_rank - shape.rank();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    sizes[offset + axis] = shape[axis];
    steps[offset + axis] = shape[axis] == 1 ? 0 : strides[axis];
  }
  return xt::adapt(data, static_cast<std::size_t>(shape.size()), xt::no_ownership(), sizes, steps);
}

template <std::size_t bytes>
void copy_through_views(const StridedCopy& copy) {
  using Element = std::array<std::byte, bytes>;
  const auto source =
      strided(static_cast<const Element*>(copy.source), copy.shape, copy.source_strides);
  auto target = strided(static_cast<Element*>(copy.target), copy.shape, copy.target_strides);
  std::copy_n(source.cbegin(), copy.shape.size(), target.begin());
}

}  // namespace

template <class T>
void general_map(UnaryFunction<T> function, const T* x, T* y, Index count) {
  auto result = flat(y, count);
  xt::noalias(result) =
      xt::make_lambda_xfunction([function](T v) { return function(v); }, flat(x, count));
}

template <class T>
void general_map(BinaryFunction<T> function, const T* a, const T* b, T* y, Index count) {
  auto result = flat(y, count);
  xt::noalias(result) = xt::make_lambda_xfunction([function](T u, T v) { return function(u, v); },
                                                  flat(a, count), flat(b, count));
}

void general_copy(const StridedCopy& copy) {
  if (copy.element_bytes == 1) return copy_through_views<1>(copy);
  if (copy.element_bytes == 4) return copy_through_views<4>(copy);
  copy_through_views<8>(copy);
}

template void general_map(UnaryFunction<double>, const double*, double*, Index);
template void general_map(UnaryFunction<Index>, const Index*, Index*, Index);
template void general_map(BinaryFunction<double>, const double*, const double*, double*, Index);
template void general_map(BinaryFunction<Index>, const Index*, const Index*, Index*, Index);

}  // namespace switchyard::detail
