// The part of the Executor that runs a Stretch in groups of rows.
#include "runtime/executor.hpp"

namespace switchyard::detail {

void Executor::make_group_executors() {
  while (std::ssize(group_executors_) < threads_.count())
    group_executors_.push_back(std::make_unique<Executor>(plan_, 1));
}

void Executor::run_depth_first(const Frame& frame) {
  const std::span steps(plan_->main.steps);
  int done = 0;
  for (const Stretch& stretch : plan_->stretches) {
    const Index groups = stretch.groups_for(frame.rows, threads_.count());
    if (groups == 1) continue;
    run_steps(steps.subspan(done, stretch.begin - done), frame);
    done = run_in_groups(stretch, groups, frame) ? stretch.end : stretch.begin;
  }
  run_steps(steps.subspan(done), frame);
}

// False if the steps must still run on the whole batch.
bool Executor::run_in_groups(const Stretch& stretch, Index groups, const Frame& frame) {
  const auto can_be_cut = [&](const Stretch::Crossing& input) {
    const Value& value = values_[input.slot];
    return value.present && (!input.has_rows || value.shape[0] == frame.rows);
  };
  if (!std::ranges::all_of(stretch.inputs, can_be_cut)) return false;
  make_group_executors();
  for (const Stretch::Crossing& output : stretch.outputs) {
    Value& value = values_[output.slot];
    Dims shape = plan_->slots[output.slot]->shape;
    if (output.has_rows) shape[0] = frame.rows;
    mark_absent(value);
    value.present = true;
    if (value.is_left_out()) continue;
    value.set_shape(shape);
    if (!output.is_released) allocate_value(value, *frame.arena);
  }
  try {
    threads_.for_each(groups, [&](Index group, int lane) {
      const Index first = frame.rows * group / groups;
      Executor& own = *group_executors_[lane];
      Frame part = own.begin_run({.rows = frame.rows * (group + 1) / groups - first});
      part.threads = &threads_.lane(lane);
      own.run_group(stretch, values_, first, part);
    });
  } catch (const Error&) {
    return false;  // The message must speak of the caller's rows and shapes.
  }
  for (const Stretch::Crossing& input : stretch.inputs) {
    if (input.is_released) release_value(values_[input.slot]);
  }
  return true;
}

void Executor::run_group(const Stretch& stretch, const std::vector<Value>& whole, Index first_row,
                         const Frame& frame) {
  const auto start_in = [&](const Stretch::Crossing& crossing) {
    const Value& all = whole[crossing.slot];
    const Index offset = crossing.has_rows ? all.bytes() / all.shape[0] * first_row : 0;
    return as_bytes(all.data) + offset;
  };
  for (const Stretch::Crossing& input : stretch.inputs) {
    Value& value = values_[input.slot];
    if (value.is_left_out()) continue;
    Dims shape = whole[input.slot].shape;
    if (input.has_rows) shape[0] = frame.rows;
    value.set_shape(shape);
    value.data = start_in(input);
    value.block = nullptr;
    value.present = true;
  }
  run_steps(std::span(plan_->main.steps).subspan(stretch.begin, stretch.end - stretch.begin),
            frame);
  for (const Stretch::Crossing& output : stretch.outputs) {
    const Value& value = values_[output.slot];
    if (!output.is_released && value.size > 0 && (output.has_rows || first_row == 0))
      copy_bytes(start_in(output), value.data, value.bytes());
  }
}

}  // namespace switchyard::detail
