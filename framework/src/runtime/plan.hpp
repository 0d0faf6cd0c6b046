#pragma once
// A lowered graph as flat lists of steps over numbered slots. A plan is immutable and holds no
// row counts, so Executors share it for any batch and any routes.

#include <memory>
#include <unordered_map>
#include <vector>

#include "graph/switch.hpp"
#include "runtime/options.hpp"

namespace switchyard::detail {

struct Step {
  const Node* node = nullptr;
  const OpDef* op = nullptr;
  int index = 0;        // Among all steps of the plan.
  int first_input = 0;  // In Plan::operands.
  int inputs = 0;
  int first_output = 0;  // A slot; the other outputs follow it.
  int outputs = 0;
  int switch_index = -1;
  std::vector<int> releases;  // Slots that no later step reads.
  std::shared_ptr<const void> prepared;
};

// The whole graph, or one branch.
struct Routine {
  std::vector<int> parameters;
  std::vector<Step> steps;
  std::vector<int> results;
  std::vector<int> final_releases;  // Once the results have been taken.
  // A branch's parameters: the slots that they come from, and whether only its rows do.
  std::vector<int> sources;
  std::vector<bool> gathered;
  Index work_per_row = 0;  // A rough count of operations.
};

struct PlannedSwitch {
  const Node* node = nullptr;
  std::string name;
  SwitchSpec spec;
  std::vector<Routine> branches;
  bool keys_are_positions = false;
  std::unordered_map<int, int> branch_of_key;
  int forward = -1;         // For a gradient, the switch whose routes it follows.
  bool is_ordered = false;  // Its branches print, so they do not run side by side.
};

struct Plan {
  // `function` holds no calls and no unexpanded gradients.
  explicit Plan(Function function);

  // Whether a step with this op is anywhere in the plan.
  bool has_op(const OpDef& op) const { return ops.contains(&op); }
  // Enough memory for any route through inputs of at most `rows` rows, unknown sizes aside.
  Index memory_estimate(Index rows) const;

  Function graph;
  EngineOptions options = engine_options();
  Routine main;
  std::vector<PlannedSwitch> switches;
  std::vector<int> operands;
  std::vector<Type> slots;
  std::unordered_map<const Node*, int> globals;  // The slots of constants and variables.
  std::unordered_set<const OpDef*> ops;
  int step_count = 0;
};

}  // namespace switchyard::detail
