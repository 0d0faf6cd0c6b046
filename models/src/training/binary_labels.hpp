#pragma once

#include "model/model_graph.hpp"
#include "training/objective.hpp"

namespace switchyard::detail {

// Throws if the loss of `output` is a binary cross-entropy and a label that counts is outside
// [0, 1], where that loss has no minimum. `weights` may be null.
void check_binary_labels(const ModelGraph& graph, const Objective& objective, std::size_t output,
                         const Array& labels, const Array* weights);

}  // namespace switchyard::detail
