#pragma once
// What follows from inputs that are fixed. A value broadcasts to the shape of its tensor, so that
// it can stand for any number of rows, which Node::known cannot.

#include "graph/node.hpp"

namespace switchyard::detail {

class FixedValues {
 public:
  void set(const Tensor& x, const Array& value);
  // Null unless `x` derives from fixed inputs and constants alone.
  const Array* find(const Tensor& x) const;
  // The value that all entries of `x` have, if there is one.
  std::optional<bool> truth_of(const Tensor& x) const;
  // All that an index can be. Empty if it can be anything.
  std::vector<int> keys_of(const Tensor& index) const;

  // Works out the value of a node without bodies from those of its inputs, if it can.
  void follow(const Node& node);

 private:
  std::optional<Array> value_of(const Node& node) const;
  std::optional<Array> short_circuit(const Node& node) const;
  std::optional<Array> for_one_row(const Node& node) const;
  const Array* fixed_or_known(const Tensor& x) const;

  TensorMap<Array> values_;
};

// A tensor of this type that holds `value`, made of ops that Keras has. Only its first axis may be
// free, and then has the size of the first axis of `rows`.
Tensor filled(const Type& type, const Array& value, const Tensor& rows);
bool can_be_filled(const Type& type);
// The values of `x`, as something that is computed from `source`, which has a first axis.
Tensor derived_from(const Tensor& source, const Tensor& x);

}  // namespace switchyard::detail
