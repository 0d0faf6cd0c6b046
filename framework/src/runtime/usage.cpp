#include "runtime/usage.hpp"

#include "ops/effects.hpp"

namespace switchyard::detail {

void apply_updates(const Effects& effects, bool statistics) {
  for (const Effects::Update& update : effects.updates) {
    if (!statistics && !is_state_update(*update.node)) continue;
    const UpdateSpec& spec = update.node->attributes.as<UpdateSpec>();
    const bool shifts = spec.kind == UpdateKind::shift;
    if (shifts && std::any_of(effects.updates.data(), &update, [&](const auto& earlier) {
          return earlier.node->inputs[1].is(update.node->inputs[1]);
        }))
      continue;
    visit_real(update.value.dtype, [&]<class T>(T) {
      const double momentum = spec.momentum;
      const auto kept = static_cast<T>(shifts ? 1 : momentum);
      const auto taken = static_cast<T>(1 - momentum);
      T* state = update.variable->as<T>();
      const T* value = update.value.as<T>();
      for (Index i = 0; i < update.value.size; ++i)
        state[i] = kept == 0 ? value[i] : kept * state[i] + taken * value[i];
    });
  }
}

UsageSearch::UsageSearch(const Plan& plan, const std::vector<Value>& values)
    : plan_(plan),
      values_(values),
      nest_trails_(plan.nests.size()),
      effect_trails_(plan.effect_count),
      used_at_(plan.slots.size()) {
  // A route that no run has taken yet must not allocate.
  std::size_t most_results = 0;
  for (std::size_t i = 0; i < plan.nests.size(); ++i) {
    nest_trails_[i].runs.reserve(1);
    nest_trails_[i].bodies.reserve(plan.nests[i].bodies.size());
    for (const Routine& body : plan.nests[i].bodies)
      most_results = std::max(most_results, body.results.size());
  }
  for (std::vector<EffectRun>& trail : effect_trails_) trail.reserve(1);
  used_results_.reserve(most_results);
  counted_.reserve(plan.effect_count);
}

void UsageSearch::begin_trail() {
  if (!std::exchange(has_trail_, true)) return;
  for (NestTrail& trail : nest_trails_) {
    trail.runs.clear();
    trail.bodies.clear();
  }
  for (std::vector<EffectRun>& trail : effect_trails_) trail.clear();
}

void UsageSearch::note_bodies(const Step& step, const BodyRun& run) {
  NestTrail& trail = nest_trails_[step.nest];
  trail.runs.push_back({run.bodies.size(), run.turns, run.passes_some_by});
  trail.bodies.insert(trail.bodies.end(), run.bodies.begin(), run.bodies.end());
}

void UsageSearch::note_effect(const Step& step, std::uint64_t turn) {
  effect_trails_[step.effect].push_back({values_[step.inputs.of(plan_.operands).back()], turn});
}

const Effects& UsageSearch::search() {
  search_began_ = ++now_;
  counted_.clear();
  effects_.added_loss = 0;
  effects_.named_losses.clear();
  effects_.updates.clear();
  for (std::size_t i = 0; i < plan_.forward_results; ++i) use(plan_.main.results[i]);
  mark(std::span(plan_.main.steps).first(plan_.forward_steps), now_);
  has_trail_ = false;
  std::ranges::reverse(effects_.updates);
  std::ranges::sort(counted_);
  return effects_;
}

// Unused steps are visited too, since they also left a trail.
void UsageSearch::mark(std::span<const Step> steps, Clock since) {
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const bool is_used =
        std::ranges::any_of(step->outputs.of(used_at_), [&](Clock at) { return at >= since; });
    const OpDef& op = *step->op;
    const int reads = op.bodies != nullptr ? op.bodies->own_inputs : op.first_shape_only;
    for (int i = 0; is_used && i < std::min(reads, step->inputs.count); ++i)
      use(step->inputs.of(plan_.operands)[i]);
    if (step->nest >= 0) mark_bodies(*step, is_used, since);
    if (step->effect >= 0) take_effect(*step, is_used);
  }
}

void UsageSearch::mark_bodies(const Step& step, bool is_used, Clock since) {
  NestTrail& trail = nest_trails_[step.nest];
  const NestRun run = trail.runs.back();
  trail.runs.pop_back();
  for (std::size_t i = 0; i < run.bodies; ++i) {
    mark_turns(step, trail.bodies.back(), run, is_used, since);
    trail.bodies.pop_back();
  }
}

// A carried value that is used in the end counts as used in every turn.
void UsageSearch::mark_turns(const Step& step, int body, const NestRun& run, bool is_used,
                             Clock since) {
  const Body& links = step.node->bodies[body];
  const Routine& routine = plan_.nests[step.nest].bodies[body];
  const std::span inputs = step.inputs.of(plan_.operands);
  const std::span parameters = routine.parameters.of(used_at_);
  const std::size_t carried = links.carried_count();
  const auto is_output_used = [&](std::size_t result) {
    const Link& target = links.targets[result];
    return !target.shape_only && used_at_[step.outputs.first + target.place] >= since;
  };
  Clock turn_began = ++now_;
  const auto is_read_in_next_turn = [&](std::size_t i) {
    const bool is_predicate = links.sources[i].place < step.op->bodies->own_inputs;
    return parameters[i] >= turn_began || (is_predicate && is_used);
  };
  for (Index turn = 0; turn < run.turns; ++turn) {
    used_results_.clear();
    for (std::size_t i = 0; i < routine.results.size(); ++i) {
      if (is_output_used(i) || (i < carried && is_read_in_next_turn(i)))
        used_results_.push_back(routine.results[i]);
    }
    turn_began = ++now_;
    for (const int slot : used_results_) use(slot);
    mark(routine.steps, turn_began);
    for (std::size_t i = carried; i < parameters.size(); ++i) {
      if (parameters[i] >= turn_began) use(inputs[links.sources[i].place]);
    }
  }
  for (std::size_t i = 0; i < carried; ++i) {
    if (parameters[i] >= turn_began || (run.passes_some_by && is_output_used(i)))
      use(inputs[links.sources[i].place]);
  }
}

void UsageSearch::take_effect(const Step& step, bool is_used) {
  const auto [value, turn] = effect_trails_[step.effect].back();
  effect_trails_[step.effect].pop_back();
  if (!is_used) return;
  if (step.op == &update_op) {
    effects_.updates.push_back({step.node, &values_[step.inputs.of(plan_.operands)[1]], value});
  } else {
    const auto& [number, name] = step.node->attributes.as<AddedLoss>();
    const double loss = element_at(value.data, value.dtype, 0);
    effects_.added_loss += loss;
    if (!name.empty()) effects_.named_losses.emplace_back(name, loss);
    counted_.emplace_back(number, turn);
  }
}

}  // namespace switchyard::detail
