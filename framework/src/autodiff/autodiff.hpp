#pragma once
// Reverse-mode differentiation, from a lowered graph to more graph. What it gives is a lowered
// graph like any other: passes may rewrite it, and it can be differentiated again.

#include "graph/edit.hpp"

namespace switchyard::detail {

struct Differentiated {
  // The results, then the gradients that exist. Any of those may still be absent in a run.
  Function function;
  // For each tensor that was asked about: its gradient's place among the results, if it has one.
  std::vector<std::optional<std::size_t>> places;
};

// Differentiates the sum of the first result, together with the losses that were added behind any.
Differentiated differentiate(const Ordering& ordering, const Tensors& xs);

// Replaces each ops::gradients by the graph that computes it.
Function expand_gradients(const Function& function);

}  // namespace switchyard::detail
