#pragma once
// The graph that scores a batch: the model, its losses and the sums of its metrics.

#include "model/plan_premises.hpp"
#include "training/objective.hpp"
#include "training/signature.hpp"
#include "training/totals.hpp"

namespace switchyard::detail {

struct ScoringGraph {
  // Inlined. Outputs without a loss follow the results in `layout`, for the sake of their effects.
  Function function;
  ScoreLayout layout;
};

// Adds the layers that losses and metrics call to `premises`.
ScoringGraph scoring_graph(const ModelGraph& graph, const Objective& objective,
                           const Signature& signature, PlanPremises& premises);

}  // namespace switchyard::detail
