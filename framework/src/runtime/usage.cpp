#include "runtime/usage.hpp"

#include "ops/effects.hpp"

namespace switchyard::detail {

void apply_updates(const Effects& effects, bool statistics) {
  for (const Effects::Update& update : effects.updates) {
    if (!statistics && !is_state_update(*update.node)) continue;
    visit_real(update.value->dtype, [&]<class T>(T) {
      const double momentum = update.node->attributes.as<UpdateSpec>().momentum;
      const auto kept = static_cast<T>(momentum);
      const auto taken = static_cast<T>(1 - momentum);
      T* state = update.variable->as<T>();
      const T* value = update.value->as<T>();
      for (Index i = 0; i < update.value->size; ++i)
        state[i] = kept == 0 ? value[i] : kept * state[i] + taken * value[i];
    });
  }
}

UsageSearch::UsageSearch(const Plan& plan, const std::vector<Value>& values,
                         const std::vector<std::unique_ptr<BodyRunner>>& runners)
    : plan_(plan),
      values_(values),
      runners_(runners),
      found_in_(plan.slots.size()),
      is_counted_(plan.added_loss_count) {
  counted_.reserve(plan.added_loss_count);
}

const Effects& UsageSearch::search() {
  ++search_;
  for (const int number : counted_) is_counted_[number] = 0;
  counted_.clear();
  effects_.added_loss = 0;
  effects_.updates.clear();
  for (std::size_t i = 0; i < plan_.forward_results; ++i) use(plan_.main.results[i]);
  mark(std::span(plan_.main.steps).first(plan_.forward_steps));
  std::ranges::reverse(effects_.updates);
  return effects_;
}

void UsageSearch::mark(std::span<const Step> steps) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    bool used = false;
    for (int i = 0; i < step->outputs.count; ++i) used |= was_used(step->outputs.first + i);
    if (!used) continue;
    const OpDef& op = *step->op;
    const int reads = op.bodies != nullptr ? op.bodies->own_inputs : op.first_shape_only;
    for (int i = 0; i < std::min(reads, step->inputs.count); ++i)
      use(step->inputs.of(plan_.operands)[i]);
    if (op.bodies != nullptr) mark_bodies(*step);
    if (op.has(has_effect)) note_effect(*step);
  }
}

void UsageSearch::mark_bodies(const Step& step) {
  const std::span<const int> ran = runners_[step.nest]->bodies_run();
  for (auto k = ran.rbegin(); k != ran.rend(); ++k) {
    const Body& body = step.node->bodies[*k];
    const Routine& routine = plan_.nests[step.nest].bodies[*k];
    for (std::size_t i = 0; i < body.targets.size(); ++i) {
      const Link& target = body.targets[i];
      if (!target.shape_only && was_used(step.outputs.first + target.place))
        use(routine.results[i]);
    }
    mark(routine.steps);
    for (int i = 0; i < routine.parameters.count; ++i) {
      if (was_used(routine.parameters.first + i))
        use(step.inputs.of(plan_.operands)[body.sources[i].place]);
    }
  }
}

void UsageSearch::note_effect(const Step& step) {
  const auto input = [&](int i) { return &values_[step.inputs.of(plan_.operands)[i]]; };
  if (step.op == &update_op) effects_.updates.push_back({step.node, input(1), input(2)});
  if (step.op != &add_loss_op) return;
  effects_.added_loss += element_at(input(1)->data, input(1)->dtype, 0);
  is_counted_[counted_.emplace_back(step.node->attributes.as<AddedLoss>().number)] = 1;
}

}  // namespace switchyard::detail
