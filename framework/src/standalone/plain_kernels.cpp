// The general kernels as plain loops, in place of xtensor and OpenBLAS.
#include "kernels/general.hpp"
#include "kernels/product.hpp"

namespace switchyard::detail {

template <class T>
void general_map(UnaryFunction<T> function, const T* x, T* y, Index count) {
  std::transform(x, x + count, y, function);
}

template <class T>
void general_map(BinaryFunction<T> function, const T* a, const T* b, T* y, Index count) {
  std::transform(a, a + count, b, y, function);
}

void general_copy(const StridedCopy& copy) { copy_strided(copy, true); }

template <class T>
void add_product(const Product<T>& p) {
  const Index step = p.b.transposed ? p.b.stride : 1;
  for (Index row = 0; row < p.m; ++row) {
    T* sums = p.c + row * p.c_stride;
    for (Index depth = 0; depth < p.k; ++depth) {
      const T factor = *p.a.at(row, depth);
      const T* line = p.b.at(depth, 0);
      for (Index j = 0; j < p.n; ++j) sums[j] += factor * line[j * step];
    }
  }
}

template void general_map(UnaryFunction<double>, const double*, double*, Index);
template void general_map(UnaryFunction<Index>, const Index*, Index*, Index);
template void general_map(BinaryFunction<double>, const double*, const double*, double*, Index);
template void general_map(BinaryFunction<Index>, const Index*, const Index*, Index*, Index);
template void add_product(const Product<float>&);
template void add_product(const Product<double>&);

}  // namespace switchyard::detail
