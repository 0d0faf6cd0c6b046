#pragma once

#include "graph/ordering.hpp"

namespace switchyard::detail {

// Every input of a node and every result, in bodies too.
inline TensorSet tensors_read(const Function& function) {
  TensorSet read(function.results.begin(), function.results.end());
  visit_nested(function, [&](const Node& node) {
    read.insert(node.inputs.begin(), node.inputs.end());
    for (const Body& body : node.bodies) read.insert(body.results.begin(), body.results.end());
  });
  return read;
}

}  // namespace switchyard::detail
