#pragma once
// Matrix products: one description, for the tuned kernels and for BLAS.

#include <memory>

#include "kernels/finisher.hpp"
#include "kernels/threads.hpp"
#include "kernels/vector_math.hpp"

namespace switchyard::detail {

// A row-major matrix with `stride` elements between rows, read as it is or transposed.
template <class T>
struct Matrix {
  const T* data = nullptr;
  Index stride = 0;
  bool transposed = false;

  // As read.
  const T* at(Index row, Index column) const {
    return data + (transposed ? column * stride + row : row * stride + column);
  }
};

// c = activation(a b + bias), or c + a b with `accumulate`. a is m x k and b is k x n, as read.
template <class T>
struct Product {
  Index m = 0, n = 0, k = 0;
  Matrix<T> a{};
  Matrix<T> b{};
  T* c = nullptr;
  Index c_stride = 0;
  const T* bias = nullptr;
  FusedActivation activation = FusedActivation::none;
  bool accumulate = false;
  const T* packed_b = nullptr;  // From pack_matrix; the tuned kernels then ignore `b`.
  bool may_skip_zeros = false;  // Of a, against a packed b that is all finite.
  bool b_is_far = false;        // Whether a packed b is likely to have left the caches.
  Finish finish{};              // For the tuned kernels, with no tanh or sigmoid.
};

// On the calling thread. T is float or double.
template <class T>
void general_product(const Product<T>& product);
// Its core, c += a b with no size 0, which the full library leaves to OpenBLAS.
template <class T>
void add_product(const Product<T>& product);

// On Highway, in the scratch of the lanes. Allocates nothing.
void tuned_product(const Product<float>& product, Threads& threads);

// The tuned kernels for float if `tuned`, and the general ones otherwise.
template <class T>
void multiply(const Product<T>& product, bool tuned, Threads& threads) {
  if constexpr (std::same_as<T, float>) {
    if (tuned) return tuned_product(product, threads);
  }
  general_product(product);
}

// Lays out a k x n matrix for the current SIMD target, in packed_size(k, n) floats.
Index packed_size(Index k, Index n);
void pack_matrix(const Matrix<float>& b, Index k, Index n, float* packed);
std::shared_ptr<const void> pack_matrix(const Matrix<float>& b, Index k, Index n);

// Replaces a rows x columns matrix, with rows >= columns, by the Q of its QR decomposition, with
// signs that make R's diagonal positive.
void orthonormalize(double* matrix, Index rows, Index columns);

}  // namespace switchyard::detail
