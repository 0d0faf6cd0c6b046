// The only file that includes xtensor-blas, which is slow to compile.
#include <mutex>
#include <switchyard/xtensor.hpp>
#include <xtensor-blas/xlinalg.hpp>

#include "kernels/product.hpp"

extern "C" {
void openblas_set_num_threads(int threads);
int openblas_get_parallel();
}

namespace switchyard::detail {
namespace {

// OpenBLAS's own pool would fight ours, and its serial build is wrong under concurrent callers.
std::unique_lock<std::mutex> enter_blas() {
  static std::mutex mutex;
  static const bool is_thread_safe = (openblas_set_num_threads(1), openblas_get_parallel() != 0);
  return is_thread_safe ? std::unique_lock<std::mutex>() : std::unique_lock(mutex);
}

int blas_size(Index size) {
  require(size <= std::numeric_limits<int>::max(), "a matrix side of {} is too long", size);
  return static_cast<int>(size);
}

}  // namespace

template <class T>
void add_product(const Product<T>& p) {
  const auto lock = enter_blas();
  const auto form = [](const Matrix<T>& x) {
    return x.transposed ? cxxblas::Trans : cxxblas::NoTrans;
  };
  cxxblas::gemm<int>(cxxblas::RowMajor, form(p.a), form(p.b), blas_size(p.m), blas_size(p.n),
                     blas_size(p.k), T{1}, p.a.data, blas_size(p.a.stride), p.b.data,
                     blas_size(p.b.stride), T{1}, p.c, blas_size(p.c_stride));
}

template void add_product(const Product<float>&);
template void add_product(const Product<double>&);

void orthonormalize(double* matrix, Index rows, Index columns) {
  if (columns == 0) return;
  auto values = xt::xtensor<double, 2>::from_shape(
      {static_cast<std::size_t>(rows), static_cast<std::size_t>(columns)});
  std::copy_n(matrix, rows * columns, values.data());
  const auto lock = enter_blas();
  const auto [q, r] = xt::linalg::qr(values);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) matrix[i * columns + j] = r(j, j) < 0 ? -q(i, j) : q(i, j);
  }
}

}  // namespace switchyard::detail
