#pragma once
// The one way from a graph to a plan, for training, prediction and the tests:
//
//     inline → lower → optimise → autodiff → optimise → plan

#include "passes/homes.hpp"
#include "runtime/plan.hpp"

namespace switchyard::detail {

struct GradientRequest {
  Tensor weight;
  bool may_be_factors = false;  // Whether its reader takes Form::factors.
  bool lists_rows = false;      // Whether it must be Form::rows in a run that only looks rows up.
};

struct Compilation {
  // The value of ops::training().
  bool training = false;
  // Whether the function comes from inline_calls already, as one does that scores a model's logits.
  bool is_inlined = false;
  // Whether the plan gets its own copy of the variables, states aside.
  bool freezes_variables = false;
  // Whether they are then left empty, so that weights which have no other use are held once.
  bool empties_variables = false;
  // Whether the results are read in place, after the states have moved on.
  bool results_outlast_states = false;
  // Only a score reads the losses that layers add.
  bool keeps_added_losses = true;
  Sinking sinking = Sinking::all;
  // Of the first result, together with the losses that were added behind any.
  std::vector<GradientRequest> gradients{};
  int threads = 1;  // The most that will run the plan to advantage.
  EngineOptions engine = engine_options();
};

// A caller that gives up `function` lets each form of the graph go once the next is made.
std::shared_ptr<const Plan> compile(Function function, const Compilation& options = {});

// What a prediction on one thread computes, for writers of other formats: lowered, with its
// weights frozen and its constants folded, but nothing fused.
Function lowered_for_export(const Function& function);

}  // namespace switchyard::detail
