#pragma once

#include <initializer_list>
#include <switchyard/tensor.hpp>
#include <vector>

namespace switchyard::ops {

/// One axis or several; negative ones count from the end. `{}` means all axes.
struct Axes {
  Axes() = default;
  Axes(int axis) : list{axis} {}
  Axes(std::initializer_list<int> axes) : list(axes) {}
  Axes(std::vector<int> axes) : list(std::move(axes)) {}

  std::vector<int> list;
};

/// Booleans and uint8 are counted as int32, and a sum of them that does not fit throws.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The biased variance, and its root.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor std(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// Ties share the gradient. An empty axis throws.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The entries along all of `axes` count as one vector. `order` may be infinite.
Tensor norm(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double order = 2);
Tensor cumsum(const Tensor& x, int axis);

/// Ascending, with NaN last. Equal values keep their order.
Tensor sort(const Tensor& x, int axis = -1);
Tensor argsort(const Tensor& x, int axis = -1);

/// The int32 position of the first extreme value along `axis`, or in the flattened tensor.
/// Throws if there are more positions than int32 has.
Tensor argmax(const Tensor& x, int axis);
Tensor argmax(const Tensor& x);
Tensor argmin(const Tensor& x, int axis);
Tensor argmin(const Tensor& x);

struct TopK {
  Tensor values;
  Tensor indices;
};
/// The `k` largest entries of the last axis, largest first; ties go to the lower index.
TopK top_k(const Tensor& x, int k);

}  // namespace switchyard::ops
