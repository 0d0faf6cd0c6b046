#pragma once
// Follows free sizes, such as a number of steps, back to the tensors that first had them. Shape
// rules already carry the symbols of rows along, so each free size is given such a symbol, and the
// rule is asked again.

#include <map>

#include "graph/node.hpp"

namespace switchyard::detail {

class FreeSizes {
 public:
  // Called for each node, after those of its inputs.
  void follow(const Node& node);
  // The size of a free axis, as an int32 scalar that is measured on the first tensor that has it.
  Tensor size_of(const Tensor& x, int axis);

 private:
  // The type of `x`, with a symbol for each free size.
  const Type& named(const Tensor& x);
  const Type& name_the_rest(const Tensor& x, Type type);

  TensorMap<Type> types_;
  std::map<Index, std::pair<Tensor, int>> origins_;  // For each symbol: a tensor and its axis.
};

}  // namespace switchyard::detail
