#include "runtime/plan.hpp"

#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/elementwise.hpp"
#include "runtime/estimates.hpp"

namespace switchyard::detail {
namespace {

// Plans one function.
class RoutinePlanner {
 public:
  RoutinePlanner(Plan& plan, const Function& function)
      : plan_(plan),
        ordering_(function),
        uses_(ordering_.count_uses()),
        slots_(ordering_.tensor_count()),
        last_uses_(ordering_.tensor_count(), at_end) {
    routine_.parameters = {slot_count(), static_cast<int>(function.parameters.size())};
    for (std::size_t i = 0; i < function.parameters.size(); ++i)
      slots_[i] = new_slot(type_of(function.parameters[i]));
    routine_.steps.reserve(ordering_.size());
    for (std::size_t position = 0; position < ordering_.size(); ++position) add_node(position);
    for (const int result : ordering_.results()) routine_.results.push_back(slots_[result]);
  }

  Routine as_main() {
    const auto forward =
        std::span(ordering_.nodes()).first(ordering_.nodes_for_results(plan_.forward_results));
    plan_.forward_steps =
        std::ranges::count_if(forward, [](const Node* node) { return !is_global(*node); });
    for (const int result : ordering_.results()) last_uses_[result] = never;
    return with_releases();
  }

  Routine as_body(const Body& body) {
    routine_.index = plan_.body_count++;
    for (std::size_t i = 0; i < body.results.size(); ++i) {
      if (!body.targets[i].shape_only) note_use(ordering_.results()[i], at_end);
    }
    return with_releases();
  }

 private:
  // As the last use of a tensor, besides the position of a step.
  static constexpr int at_end = -1;
  static constexpr int never = -2;

  int slot_count() const { return static_cast<int>(plan_.slots.size()); }

  int new_slot(const Type& type) {
    plan_.slots.push_back(&type);
    return slot_count() - 1;
  }

  void note_use(int tensor, int when) {
    if (last_uses_[tensor] != never) last_uses_[tensor] = when;
  }

  void add_node(std::size_t position) {
    const Node& node = *ordering_.nodes()[position];
    require(!node.is(placeholder_op), "the graph needs a tensor that is not among its inputs");
    if (!is_global(node)) return add_step(position);
    if (plan_.global_slots.find(&node) == TensorNumbers::none) {
      plan_.global_slots.add(&node, 0, new_slot(node.types[0]));
      plan_.globals.push_back(&node);
    }
    slots_[ordering_.first_output(position)] = plan_.global_slots.find(&node);
    last_uses_[ordering_.first_output(position)] = never;
  }

  bool finishes_last_step(std::size_t position) const {
    if (!plan_.options.optimizes || !plan_.options.tuned || routine_.steps.empty()) return false;
    const Node& product = *routine_.steps.back().node;
    const Node& node = *ordering_.nodes()[position];
    if (!product.op->has(takes_finish) || !runs_as_formula(node)) return false;
    const auto reads = std::ranges::count_if(
        node.inputs, [&](const Tensor& input) { return &node_of(input) == &product; });
    const int result = ordering_.number_of(product.output());
    return product.types[0].dtype == float32 && node.types[0].dtype == float32 && reads > 0 &&
           reads == uses_[result] &&
           reads == std::ranges::count(ordering_.inputs(position), result);
  }

  void add_step(std::size_t position) {
    const Node& node = *ordering_.nodes()[position];
    const std::span<const int> inputs = ordering_.inputs(position);
    const int now = static_cast<int>(routine_.steps.size());
    if (finishes_last_step(position)) routine_.steps.back().may_do_next = true;
    Step& step = routine_.steps.emplace_back();
    step.node = &node;
    step.op = node.op;
    step.index = plan_.step_count++;
    step.inputs = {static_cast<int>(plan_.operands.size()), static_cast<int>(inputs.size())};
    for (int i = 0; i < step.inputs.count; ++i) {
      plan_.operands.push_back(slots_[inputs[i]]);
      if (i < node.op->first_shape_only) note_use(inputs[i], now);
    }
    step.outputs = {slot_count(), static_cast<int>(node.types.size())};
    for (int i = 0; i < step.outputs.count; ++i) {
      slots_[ordering_.first_output(position) + i] = new_slot(node.types[i]);
      note_use(ordering_.first_output(position) + i, now);
    }
    if (node.is(add_loss_op) || node.is(update_op)) {
      step.effect = plan_.effect_count++;
      last_uses_[inputs.back()] = never;  // It is read after the run.
    }
    plan_.ops.insert(node.op);
    routine_.is_ordered |= node.op->has(is_pinned);
    if (node.op->bodies != nullptr) {
      step.nest = add_nest(node);
    } else {
      routine_.work_per_row += work_per_row(node);
    }
  }

  int add_nest(const Node& node) {
    Nest nest{&node, {}};
    for (const Body& body : node.bodies)
      nest.bodies.push_back(RoutinePlanner(plan_, body).as_body(body));
    const bool is_ordered = std::ranges::any_of(nest.bodies, &Routine::is_ordered);
    nest.may_use_lanes =
        node.op->bodies->splits_rows(node) && nest.bodies.size() > 1 && !is_ordered;
    routine_.is_ordered |= is_ordered;
    constexpr Index usual_turns = 16;
    const Index work = nest.bodies[0].work_per_row * (node.op->bodies->repeats ? usual_turns : 1);
    routine_.work_per_row += std::min<Index>(work, Index{1} << 30);
    plan_.nests.push_back(std::move(nest));
    return static_cast<int>(plan_.nests.size()) - 1;
  }

  Routine with_releases() {
    const auto releases_at = [&](int when) -> Range& {
      return when == at_end ? routine_.final_releases : routine_.steps[when].releases;
    };
    for (const int when : last_uses_) {
      if (when != never) ++releases_at(when).count;
    }
    for (int when = at_end; when < std::ssize(routine_.steps); ++when) {
      Range& range = releases_at(when);
      range.first = static_cast<int>(plan_.releases.size());
      plan_.releases.resize(range.first + std::exchange(range.count, 0));
    }
    for (std::size_t tensor = 0; tensor < last_uses_.size(); ++tensor) {
      if (last_uses_[tensor] == never) continue;
      Range& range = releases_at(last_uses_[tensor]);
      plan_.releases[range.first + range.count++] = slots_[tensor];
    }
    return std::move(routine_);
  }

  Plan& plan_;
  Ordering ordering_;
  std::vector<int> uses_, slots_, last_uses_;  // For each tensor.
  Routine routine_;
};

}  // namespace

Plan::Plan(Function function, std::size_t forward, std::vector<PlannedGradient> planned_gradients,
           EngineOptions engine)
    : graph(std::move(function)),
      options(engine),
      forward_results(forward),
      gradients(std::move(planned_gradients)) {
  main = RoutinePlanner(*this, graph).as_main();
  if (gradients.empty() && options.optimizes && options.tuned) stretches = find_stretches(*this);
}

}  // namespace switchyard::detail
