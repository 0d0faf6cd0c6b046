#include <cmath>

#include "kernels/product.hpp"

namespace switchyard::detail {

template <class T>
void general_product(const Product<T>& p) {
  if (p.m == 0 || p.n == 0) return;
  for (Index row = 0; row < p.m && !p.accumulate; ++row) {
    for (Index j = 0; j < p.n; ++j) p.c[row * p.c_stride + j] = p.bias != nullptr ? p.bias[j] : 0;
  }
  if (p.k > 0) add_product(p);
  for (Index row = 0; row < p.m && p.activation != FusedActivation::none; ++row) {
    T* values = p.c + row * p.c_stride;
    for (Index j = 0; j < p.n; ++j) values[j] = static_cast<T>(activate(p.activation, values[j]));
  }
}

template void general_product(const Product<float>&);
template void general_product(const Product<double>&);

}  // namespace switchyard::detail
