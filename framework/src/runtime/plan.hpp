#pragma once
// A lowered graph as flat lists of steps over numbered slots. A plan is immutable and holds no
// row counts, so Executors share it for any batch and any routes.

#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "graph/ordering.hpp"
#include "runtime/engine_options.hpp"
#include "runtime/stretches.hpp"

namespace switchyard::detail {

// A part of one of a plan's lists.
struct Range {
  int first = 0;
  int count = 0;

  template <class List>
  auto of(List& list) const {
    return std::span(list.data() + first, count);
  }
};

struct Step {
  const Node* node = nullptr;
  const OpDef* op = nullptr;
  int index = 0;    // Among all steps of the plan.
  Range inputs;     // In Plan::operands.
  Range outputs;    // Slots.
  Range releases;   // In Plan::releases: the slots that no later step reads.
  int nest = -1;    // In Plan::nests, if the op has bodies.
  int effect = -1;  // Among the plan's steps that have one.
  const void* prepared = nullptr;
  bool may_do_next = false;  // The next step is element-wise, and all that reads output 0.
};

// The whole graph, or one body.
struct Routine {
  int index = -1;    // Among all bodies of the plan.
  Range parameters;  // Slots.
  std::vector<Step> steps;
  std::vector<int> results;
  Range final_releases;     // Once the results have been taken.
  Index work_per_row = 0;   // A rough count of operations.
  bool is_ordered = false;  // It prints, or the like, so nothing may run beside it.
};

// The bodies of one step.
struct Nest {
  const Node* node = nullptr;
  std::vector<Routine> bodies;
  bool may_use_lanes = false;  // Whether several may run side by side.
};

struct PlannedGradient {
  std::optional<std::size_t> result;  // None if no route leads to the weight.
  // A run still gives a dense value if it has too many rows for factors, or reads a table whole.
  Form form = Form::dense;
};

struct Plan {
  // See compiler/compile.hpp. The results after the first `forward` are gradients.
  Plan(Function function, std::size_t forward, std::vector<PlannedGradient> planned_gradients,
       EngineOptions engine);

  // Whether a step with this op is anywhere in the plan.
  bool has_op(const OpDef& op) const { return ops.contains(&op); }
  // Negative if the plan does not use this constant or variable.
  int slot_of(const Tensor& global) const { return global_slots.find(&node_of(global)); }

  Function graph;
  EngineOptions options;
  std::size_t forward_results;
  std::size_t forward_steps = 0;  // The first steps of `main`, which give those results.
  std::vector<PlannedGradient> gradients;

  Routine main;
  std::vector<Stretch> stretches;  // Of `main`, if there are no gradients.
  std::vector<Nest> nests;         // Inner ones first.
  std::vector<int> operands, releases;
  std::vector<const Type*> slots;
  Nodes globals;
  TensorNumbers global_slots;
  std::vector<std::shared_ptr<const void>> prepared;
  Index prepared_bytes = 0;  // Of the weights that those were made from.
  std::unordered_set<const OpDef*> ops;
  int body_count = 0;
  int step_count = 0;
  int effect_count = 0;
};

}  // namespace switchyard::detail
