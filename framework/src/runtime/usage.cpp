// Which values a run really used. Walking back from the results through the branches that ran gives
// the same answer whether or not passes moved work into those branches.
#include "graph/effects.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {

void apply_updates(const Effects& effects, bool statistics) {
  for (const Effects::Update& update : effects.updates) {
    if (!statistics && !is_state_update(*update.node)) continue;
    visit_real(update.value->dtype, [&]<class T>(T) {
      const auto kept = static_cast<T>(update.node->attributes.reals[0]);
      const auto taken = static_cast<T>(1 - update.node->attributes.reals[0]);
      T* state = update.variable->as<T>();
      const T* value = update.value->as<T>();
      for (Index i = 0; i < update.value->size; ++i)
        state[i] = kept == 0 ? value[i] : kept * state[i] + taken * value[i];
    });
  }
}

void Executor::find_effects(std::size_t results) {
  ++search_;
  effects_.added_loss = 0;
  effects_.updates.clear();
  for (std::size_t i = 0; i < results; ++i) used_in_[plan_->main.results[i]] = search_;
  mark_used(plan_->main);
  std::ranges::reverse(effects_.updates);
}

bool Executor::was_used(const Tensor& variable) const {
  const auto found = plan_->globals.find(&node_of(variable));
  return found != plan_->globals.end() && used_in_[found->second] == search_;
}

void Executor::mark_used(const Routine& routine) {
  const auto is_used = [&](int slot) { return used_in_[slot] == search_; };
  const auto use = [&](int slot) { used_in_[slot] = search_; };
  for (auto step = routine.steps.rbegin(); step != routine.steps.rend(); ++step) {
    bool used = false;
    for (int i = 0; i < step->outputs; ++i) used |= is_used(step->first_output + i);
    if (!used) continue;

    const bool is_switch = step->op == &switch_op;
    const int reads = is_switch ? 1 : std::min(step->inputs, step->op->first_shape_only);
    for (int i = 0; i < reads; ++i) use(plan_->operands[step->first_input + i]);
    if (step->op == &add_loss_op) {
      const Value& loss = *operands_[step->first_input + 1];
      effects_.added_loss += element_at(loss.data, loss.dtype, 0);
    } else if (step->op == &update_op) {
      effects_.updates.push_back(
          {step->node, operands_[step->first_input + 1], operands_[step->first_input + 2]});
    } else if (is_switch) {
      const std::vector<int>& taken = routes_[step->switch_index].taken;
      for (auto k = taken.rbegin(); k != taken.rend(); ++k) {
        const Routine& branch = plan_->switches[step->switch_index].branches[*k];
        for (int i = 0; i < step->outputs; ++i) {
          if (is_used(step->first_output + i)) use(branch.results[i]);
        }
        mark_used(branch);
        for (std::size_t i = 0; i < branch.parameters.size(); ++i) {
          if (is_used(branch.parameters[i])) use(branch.sources[i]);
        }
      }
    }
  }
}

}  // namespace switchyard::detail
