#pragma once
// The entries of a Functional model that are `keras.ops` and not layers.

#include <functional>
#include <optional>

#include "config/config.hpp"
#include "graph/node.hpp"

namespace switchyard::detail {

bool is_op_entry(const Config& entry);
inline bool is_keras_tensor(const Config& value) {
  return value.get("class_name") == "__keras_tensor__";
}

// Makes one call of an op entry. `resolve` gives the tensor for a __keras_tensor__.
Tensors call_keras_op(const Config& entry, const Config& call,
                      const std::function<Tensor(const Config&)>& resolve);

struct KerasOp {
  Config object;  // Without a name.
  Config::List arguments;
  int output = 0;  // The one that stands for the node's.
};

// The Keras op that computes `node` from `operands`, which stand for its inputs, if there is one.
std::optional<KerasOp> keras_op_for(const Node& node, Config::List operands);

}  // namespace switchyard::detail
