#include "runtime/plan.hpp"

#include <deque>

#include "core/memory.hpp"
#include "graph/effects.hpp"
#include "graph/leaves.hpp"

namespace switchyard::detail {
namespace {

// The tensors of one routine. A gradient's branch also sees those of its forward branch.
struct Scope {
  TensorMap<int> slots;
  std::unordered_map<const Node*, int> switches;
  const Scope* forward = nullptr;

  bool sees(const Tensor& tensor) const {
    return slots.contains(tensor) || (forward != nullptr && forward->slots.contains(tensor));
  }
};

Index elements_with_rows(const Dims& shape, Index rows) {
  double count = 1;
  for (const Index size : shape)
    count *= static_cast<double>(size >= 0 ? size : is_rows(size) ? rows : 1);
  return static_cast<Index>(std::min(count, 1e12));
}

// Each output element of a product costs a pass over one column of its weights.
Index work_per_row(const Node& node) {
  const Dims& shape = node.types[0].shape;
  Index per_element = 8;
  for (const Tensor& input : node.inputs) {
    const Dims& weights = dims_of(input);
    if (is_global(node_of(input)) && weights.rank() >= 2) {
      per_element += 2 * weights.product(0, weights.rank() - 1);
    }
  }
  return elements_with_rows(shape, 1) * std::min<Index>(per_element, 1 << 20);
}

class Planner {
 public:
  explicit Planner(Plan& plan) : plan_(plan) {}

  void run() {
    plan_.main = add_routine(plan_.graph, scopes_.emplace_back());
    for (const int slot : plan_.main.results) kept_[slot] = true;
    place_releases(plan_.main);
    for (PlannedSwitch& planned : plan_.switches) {
      for (Routine& branch : planned.branches) place_releases(branch);
    }
  }

 private:
  int new_slot(const Type& type) {
    plan_.slots.push_back(type);
    kept_.push_back(false);
    return static_cast<int>(kept_.size()) - 1;
  }

  int slot_of(const Tensor& tensor, const Scope& scope, bool reads_values = true) {
    const Node& node = node_of(tensor);
    if (is_global(node)) {
      const auto [place, is_new] = plan_.globals.emplace(&node, 0);
      if (is_new) place->second = new_slot(node.types[0]);
      kept_[place->second] = true;
      return place->second;
    }
    if (const auto own = scope.slots.find(tensor); own != scope.slots.end()) return own->second;
    const int saved = scope.forward->slots.at(tensor);
    if (reads_values) kept_[saved] = true;
    return saved;
  }

  Routine add_routine(const Function& function, Scope& scope) {
    Routine routine;
    for (const Tensor& parameter : function.parameters) {
      routine.parameters.push_back(scope.slots[parameter] = new_slot(type_of(parameter)));
    }
    const auto is_boundary = [&](const Tensor& t) {
      return is_global(node_of(t)) || scope.sees(t);
    };
    for (const Node* node : sorted_nodes(function.results, is_boundary)) {
      require(!node->is(placeholder_op), "the graph needs a tensor that is not among its inputs");
      routine.steps.push_back(add_step(*node, scope));
      const int nested = routine.steps.back().switch_index;
      routine.work_per_row +=
          nested < 0 ? work_per_row(*node) : plan_.switches[nested].branches[0].work_per_row;
    }
    for (const Tensor& result : function.results) routine.results.push_back(slot_of(result, scope));
    return routine;
  }

  Step add_step(const Node& node, Scope& scope) {
    Step step;
    step.node = &node;
    step.op = node.op;
    step.index = plan_.step_count++;
    step.first_input = static_cast<int>(plan_.operands.size());
    step.inputs = static_cast<int>(node.inputs.size());
    for (int i = 0; i < step.inputs; ++i) {
      plan_.operands.push_back(slot_of(node.inputs[i], scope, reads_values(step, i)));
    }
    if (node.is(add_loss_op) || node.is(update_op)) kept_[plan_.operands.back()] = true;
    step.first_output = static_cast<int>(plan_.slots.size());
    step.outputs = static_cast<int>(node.types.size());
    for (const Tensor& output : node.outputs()) scope.slots[output] = new_slot(type_of(output));
    if (node.is(switch_op)) step.switch_index = scope.switches[&node] = add_switch(node, scope);
    if (node.is(switch_gradient_op)) step.switch_index = add_switch_gradient(step, scope);
    if (plan_.options.tuned && node.op->prepare != nullptr) step.prepared = node.op->prepare(node);
    plan_.ops.insert(node.op);
    return step;
  }

  int add_switch(const Node& node, const Scope& outer) {
    PlannedSwitch planned;
    planned.node = &node;
    planned.name = switch_name(node);
    planned.spec = SwitchSpec::from(node.attributes);
    planned.keys_are_positions = true;
    for (int k = 0; k < std::ssize(planned.spec.keys); ++k) {
      planned.branch_of_key[planned.spec.keys[k]] = k;
      planned.keys_are_positions &= planned.spec.keys[k] == k;
    }
    std::vector<const Scope*> scopes;
    for (const Function& body : node.bodies) {
      Scope& scope = scopes_.emplace_back();
      scopes.push_back(&scope);
      Routine& branch = planned.branches.emplace_back(add_routine(body, scope));
      for (const Tensor& captured : body.parameters) {
        branch.sources.push_back(slot_of(captured, outer));
        branch.gathered.push_back(planned.spec.per_row &&
                                  is_gathered(dims_of(captured), dims_of(node.inputs[0])));
      }
      visit_nested(body,
                   [&](const Node& inner) { planned.is_ordered |= inner.op->has(is_pinned); });
    }
    return finish_switch(std::move(planned), std::move(scopes));
  }

  int add_switch_gradient(const Step& step, const Scope& outer) {
    const Node& node = *step.node;
    const Node* forward = &node_of(node.inputs[0]);
    const auto& routes = static_cast<const GradientRoutes&>(*node.payload);
    PlannedSwitch planned;
    planned.node = &node;
    planned.forward =
        (outer.switches.contains(forward) ? outer : *outer.forward).switches.at(forward);
    planned.name = plan_.switches[planned.forward].name;
    planned.spec = plan_.switches[planned.forward].spec;
    for (std::size_t k = 0; k < node.bodies.size(); ++k) {
      Scope& scope = scopes_.emplace_back();
      scope.forward = branch_scopes_[planned.forward][k];
      Routine& branch = planned.branches.emplace_back(add_routine(node.bodies[k], scope));
      branch.work_per_row = 2 * plan_.switches[planned.forward].branches[k].work_per_row;
      for (const int input : routes.inputs[k]) {
        branch.sources.push_back(plan_.operands[step.first_input + input]);
        branch.gathered.push_back(planned.spec.per_row);
      }
    }
    return finish_switch(std::move(planned), {});
  }

  int finish_switch(PlannedSwitch planned, std::vector<const Scope*> scopes) {
    plan_.switches.push_back(std::move(planned));
    branch_scopes_.push_back(std::move(scopes));
    return static_cast<int>(plan_.switches.size()) - 1;
  }

  static bool reads_values(const Step& step, int input) {
    return input < step.op->first_shape_only && (input > 0 || step.op != &switch_gradient_op);
  }

  void place_releases(Routine& routine) const {
    constexpr int at_end = -1;
    std::unordered_map<int, int> last_use;
    std::vector<int> owned = routine.parameters;
    for (const int slot : owned) last_use[slot] = at_end;
    for (int s = 0; s < std::ssize(routine.steps); ++s) {
      const Step& step = routine.steps[s];
      for (int i = 0; i < step.inputs; ++i) {
        if (reads_values(step, i)) last_use[plan_.operands[step.first_input + i]] = s;
      }
      for (int i = 0; i < step.outputs; ++i)
        last_use[owned.emplace_back(step.first_output + i)] = s;
    }
    for (const int slot : routine.results) last_use[slot] = at_end;
    for (const int slot : owned) {
      if (kept_[slot]) continue;
      const int s = last_use[slot];
      (s == at_end ? routine.final_releases : routine.steps[s].releases).push_back(slot);
    }
  }

  Plan& plan_;
  std::deque<Scope> scopes_;
  std::vector<std::vector<const Scope*>> branch_scopes_;
  std::vector<bool> kept_;  // Slots that live to the end of a run.
};

// The bytes that a routine would take if it reused nothing, through its largest branches.
Index routine_bytes(const Plan& plan, const Routine& routine, Index rows) {
  const auto slot_bytes = [&](int slot) {
    return elements_with_rows(plan.slots[slot].shape, rows) * bytes_of(plan.slots[slot].dtype) +
           2 * cache_line;
  };
  Index total = 0;
  for (const int slot : routine.parameters) total += slot_bytes(slot);
  for (const Step& step : routine.steps) {
    for (int i = 0; i < step.outputs; ++i) total += slot_bytes(step.first_output + i);
    if (step.switch_index < 0) continue;
    Index largest = 0;
    for (const Routine& branch : plan.switches[step.switch_index].branches) {
      largest = std::max(largest, routine_bytes(plan, branch, rows));
    }
    total += largest + 4 * cache_line * rows;
  }
  return total;
}

}  // namespace

Plan::Plan(Function function) : graph(std::move(function)) { Planner(*this).run(); }

Index Plan::memory_estimate(Index rows) const {
  constexpr Index for_scratch = Index{8} << 20;
  constexpr Index most = Index{1} << 30;
  return std::min(most, 2 * routine_bytes(*this, main, rows) + for_scratch);
}

}  // namespace switchyard::detail
