#pragma once
// The general kernels, on xtensor in the full library. They compute in double or int64, whatever
// the dtype, so they serve as the reference for the tuned ones. T is one of those two.

#include "core/elements.hpp"
#include "kernels/strided.hpp"

namespace switchyard::detail {

// Integer arithmetic wraps, as in NumPy, where C++ leaves overflow undefined.
constexpr Index wrapping_add(Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(a) + static_cast<std::uint64_t>(b));
}
constexpr Index wrapping_multiply(Index a, Index b) {
  return static_cast<Index>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b));
}

// NaN wins.
template <class T>
constexpr T larger(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
constexpr T smaller(T a, T b) {
  return a < b || a != a ? a : b;
}

template <class T>
using UnaryFunction = T (*)(T);
template <class T>
using BinaryFunction = T (*)(T, T);

template <class T>
void general_map(UnaryFunction<T> function, const T* x, T* y, Index count);
template <class T>
void general_map(BinaryFunction<T> function, const T* a, const T* b, T* y, Index count);

void general_copy(const StridedCopy& copy);

}  // namespace switchyard::detail
