#pragma once
// The walk that gives each node of a lowered graph to its writer.

#include "graph/node.hpp"
#include "onnx/idioms.hpp"
#include "ops/attributes.hpp"

namespace switchyard::detail::to_onnx {

// Writes a function into the current graph. `rows` is the number of rows that it runs on. An Error
// from a writer becomes one that names the node's layer.
Wires translate(Builder& b, const Function& function, const Wires& arguments, Wire rows);

// What a writer sees: one node, and the wires of its inputs.
class Call {
 public:
  Call(Builder& builder, const Node& written, Wires inputs, Wire row_count);

  template <class Spec>
  const Spec& attributes() const {
    return node.attributes.as<Spec>();
  }
  // Of an input. Throws if its rank is unknown.
  const Dims& shape(int input = 0) const;
  // An axis of the first input, counted from the front if its rank is known.
  Index axis(Index given) const;
  // The sizes of a list as scalars, given the input that holds the first of those that vary.
  Wires extents(const ExtentList& list, int first_input) const;
  DType result_dtype() const { return node.types[0].dtype; }

  // Writes framework ops on the node's inputs, and on what `adopt` gave. Constants fold.
  Wires compose(const Tensors& results);
  Wire compose_one(const Tensor& result) { return compose({result})[0]; }
  Tensor adopt(Wire wire, const Dims& sizes);

  Builder& b;
  const Node& node;
  const Wires in;
  const Wire rows;

 private:
  Tensors adopted_;
  Wires adopted_wires_;
};

}  // namespace switchyard::detail::to_onnx
