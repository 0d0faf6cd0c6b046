#pragma once
// The general kernels, on xtensor. They compute in double or int64, whatever the dtype, so they
// serve as the reference for the tuned ones. T is one of those two.

#include "core/elements.hpp"
#include "kernels/strided.hpp"

namespace switchyard::detail {

template <class T>
using UnaryFunction = T (*)(T);
template <class T>
using BinaryFunction = T (*)(T, T);

template <class T>
void general_map(UnaryFunction<T> function, const T* x, T* y, Index count);
template <class T>
void general_map(BinaryFunction<T> function, const T* a, const T* b, T* y, Index count);
// Folds the middle axis of `x`, starting from `initial`.
template <class T>
void general_reduce(BinaryFunction<T> function, T initial, const T* x, T* y, AxisSplit split);

void general_copy(const StridedCopy& copy);

}  // namespace switchyard::detail
