#pragma once
// The shapes that a graph's tensors have for given inputs, worked out without running it.

#include "graph/node.hpp"

namespace switchyard::detail {

class Measures {
 public:
  // `shapes` are those of the parameters. A per-row body is given all rows.
  Measures(const Function& function, const std::vector<Dims>& shapes);

  // A size that depends on values, or on shapes that do not fit, stays unknown.
  const Dims& of(const Tensor& tensor) const { return of(type_of(tensor)); }
  // The same, for the type that a node holds.
  const Dims& of(const Type& type) const;

 private:
  Tensors measure(const Function& function, const Tensors& arguments);
  Tensors measure_op(const Node& node, Tensors inputs) const;
  Tensors measure_bodies(const Node& node, const Tensors& inputs);
  Tensor as_declared(Type type) const;

  Index rows_ = unknown_size;
  std::unordered_map<const Type*, Dims> shapes_;
};

}  // namespace switchyard::detail
