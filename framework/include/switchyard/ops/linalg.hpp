#pragma once

#include <string>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard::ops {

/// NumPy's `matmul`: leading axes broadcast, and a vector counts as one row or column.
Tensor matmul(const Tensor& a, const Tensor& b);

/// Contracts the last `axes` axes of `a` with the first of `b`, or the listed pairs.
Tensor tensordot(const Tensor& a, const Tensor& b, int axes = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const std::vector<int>& a_axes,
                 const std::vector<int>& b_axes);

/// NumPy's `einsum`, with `...` and repeated letters. Without `->`, the output has the letters that
/// occur once, in alphabetical order. Operands are contracted from left to right.
Tensor einsum(const std::string& subscripts, const Tensors& operands);

}  // namespace switchyard::ops
