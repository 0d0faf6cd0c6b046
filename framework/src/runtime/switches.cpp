// How an Executor runs a switch and its gradient. The cost follows the rows and the branches that
// were taken, never the branches that exist.
#include <limits>

#include "kernels/accumulate.hpp"
#include "runtime/executor.hpp"

namespace switchyard::detail {
namespace {

Index row_bytes(const Value& value) {
  return value.shape.product(1, value.shape.rank()) * bytes_of(value.dtype);
}

Dims with_row_count(Dims shape, Index rows) {
  shape[0] = rows;
  return shape;
}

int branch_for(const PlannedSwitch& planned, int key) {
  const int keyed = static_cast<int>(planned.spec.keys.size());
  if (planned.keys_are_positions) {
    if (key >= 0 && key < keyed) return key;
  } else if (const auto found = planned.branch_of_key.find(key);
             found != planned.branch_of_key.end()) {
    return found->second;
  }
  return planned.spec.has_default ? keyed : -1;
}

// Lets the arenas take locks while branches run side by side.
class SharedArenas {
 public:
  explicit SharedArenas(std::deque<Arena>& arenas) : arenas_(arenas) { set(true); }
  ~SharedArenas() { set(false); }
  SharedArenas(const SharedArenas&) = delete;
  SharedArenas& operator=(const SharedArenas&) = delete;

 private:
  void set(bool shared) {
    for (Arena& arena : arenas_) arena.set_shared(shared);
  }
  std::deque<Arena>& arenas_;
};

}  // namespace

void Executor::run_switch(const Step& step, const Frame& frame) {
  const PlannedSwitch& planned = plan_->switches[step.switch_index];
  const bool is_gradient = planned.forward >= 0;
  const Routes& routes = routes_[is_gradient ? planned.forward : step.switch_index];
  if (!is_gradient) choose_branches(step, frame);
  run_branches(planned, routes, frame);
  if (is_gradient) {
    collect_gradients(step, routes, frame);
  } else {
    collect_results(step, routes, frame);
  }
  for (const int branch : routes.taken) release(planned.branches[branch].final_releases);
}

Index Executor::caller_row(Index row, const Frame& frame) const {
  for (const Frame* level = &frame; level != nullptr; level = level->outer) {
    if (row >= level->rows) return row;
    if (level->positions != nullptr) row = level->positions[row];
  }
  return options_.row_numbers != nullptr ? options_.row_numbers[row] : options_.first_row + row;
}

void Executor::choose_branches(const Step& step, const Frame& frame) {
  const PlannedSwitch& planned = plan_->switches[step.switch_index];
  const Value& index = *operands_[step.first_input];
  Routes& routes = routes_[step.switch_index];
  for (const int branch : routes.taken) routes.count[branch] = 0;
  routes.taken.clear();
  const auto choose = [&](Index row) {
    const int key = index.as<int>()[row];
    const int branch = branch_for(planned, key);
    if (branch >= 0) return branch;
    const bool is_batch_row =
        planned.spec.per_row && dims_of(step.node->inputs[0])[0] == batch_rows;
    in_context(fmt::format("\"{}\"", planned.name), [&] {
      planned.spec.refuse(key, is_batch_row           ? caller_row(row, frame)
                               : planned.spec.per_row ? row
                                                      : -1);
    });
    return branch;
  };

  if (!planned.spec.per_row) {
    routes.taken.push_back(choose(0));
    routes.totals[routes.taken[0]] += frame.rows;
    return;
  }
  // A counting sort, which keeps the caller's order within each branch.
  routes.rows = index.size;
  require(routes.rows <= std::numeric_limits<std::int32_t>::max(), "\"{}\": too many rows",
          planned.name);
  for (Index row = 0; row < routes.rows; ++row) {
    const int branch = choose(row);
    if (routes.count[branch]++ == 0) routes.taken.push_back(branch);
  }
  std::ranges::sort(routes.taken);
  std::int32_t end = 0;
  for (const int branch : routes.taken) {
    routes.begin[branch] = end += routes.count[branch];
    routes.totals[branch] += routes.count[branch];
  }
  auto* order =
      static_cast<std::int32_t*>(frame.arena->take(routes.rows * bytes_of(int32))->data());
  for (Index row = routes.rows - 1; row >= 0; --row) {
    order[--routes.begin[choose(row)]] = static_cast<std::int32_t>(row);
  }
  routes.order = order;
}

void Executor::run_branches(const PlannedSwitch& planned, const Routes& routes,
                            const Frame& frame) {
  Index total = 0;
  Index largest = 0;
  if (routes.taken.size() > 1 && frame.threads->count() > 1 && !planned.is_ordered) {
    for (const int branch : routes.taken) {
      // Reading a branch's weights costs about as much as a few more rows.
      const Index work = planned.branches[branch].work_per_row * (routes.count[branch] + 4);
      total += work;
      largest = std::max(largest, work);
    }
  }
  // A branch with most of the work does better with all threads inside its kernels.
  if (total < Threads::least_shared_work || largest * frame.threads->count() > total + total / 4) {
    for (const int branch : routes.taken) run_branch(planned, routes, branch, frame);
    return;
  }
  const SharedArenas shared(arenas_);
  frame.threads->for_each(std::ssize(routes.taken), [&](Index task, int lane) {
    Frame own = frame;
    own.arena = &arenas_[lane];
    own.threads = &frame.threads->lane(lane);
    run_branch(planned, routes, routes.taken[task], own);
  });
}

void Executor::run_branch(const PlannedSwitch& planned, const Routes& routes, int branch,
                          Frame frame) {
  const Routine& routine = planned.branches[branch];
  if (planned.forward < 0 && routine.results.empty()) {
    fail("\"{}\": {}", planned.name,
         static_cast<const SwitchFaults&>(*planned.node->payload).messages[branch]);
  }
  const Frame outer = frame;
  if (planned.spec.per_row) {
    frame.rows = routes.count[branch];
    frame.positions = routes.order + routes.begin[branch];
    frame.outer = &outer;
    frame.row_share *= static_cast<double>(frame.rows) / static_cast<double>(routes.rows);
  }
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    Value& parameter = values_[routine.parameters[i]];
    const Value& source = values_[routine.sources[i]];
    if (!source.present) {
      mark_absent(parameter);
      continue;
    }
    require(!routine.gathered[i] || source.shape[0] == routes.rows,
            "\"{}\": the index has {} rows, but a tensor that a branch uses has shape {}",
            planned.name, routes.rows, source.shape);
    if (!routine.gathered[i] || frame.rows == routes.rows) {
      alias_value(parameter, source);
      continue;
    }
    parameter.set_shape(with_row_count(source.shape, frame.rows));
    allocate_value(parameter, *frame.arena);
    const Index bytes = row_bytes(source);
    for (Index row = 0; row < frame.rows; ++row) {
      copy_bytes(as_bytes(parameter.data) + row * bytes,
                 as_bytes(source.data) + frame.positions[row] * bytes, bytes);
    }
  }
  run_steps(routine.steps, frame);
}

namespace {

void scatter_rows(const Value& part, const std::int32_t* positions, const Value& whole) {
  const Index bytes = row_bytes(whole);
  for (Index row = 0; row < part.shape[0]; ++row) {
    copy_bytes(as_bytes(whole.data) + positions[row] * bytes, as_bytes(part.data) + row * bytes,
               bytes);
  }
}

}  // namespace

void Executor::collect_results(const Step& step, const Routes& routes, const Frame& frame) {
  const PlannedSwitch& planned = plan_->switches[step.switch_index];
  for (int i = 0; i < step.outputs; ++i) {
    Value& output = values_[step.first_output + i];
    const auto result = [&](int branch) -> const Value& {
      return values_[planned.branches[branch].results[i]];
    };
    if (!planned.spec.per_row) {
      alias_value(output, result(routes.taken[0]));
      continue;
    }
    Dims shape = routes.taken.empty() ? step.node->types[i].shape : result(routes.taken[0]).shape;
    for (int axis = 1; axis < shape.rank(); ++axis) shape[axis] = std::max<Index>(shape[axis], 0);
    for (const int branch : routes.taken) {
      const Dims wanted = with_row_count(shape, routes.count[branch]);
      if (result(branch).shape == wanted) continue;
      fail("\"{}\": branch {} returned shape {}, but {} was needed for its rows", planned.name,
           planned.spec.label(branch), result(branch).shape, wanted);
    }
    if (routes.taken.size() == 1) {
      alias_value(output, result(routes.taken[0]));
      continue;
    }
    output.set_shape(with_row_count(shape, routes.rows));
    allocate_value(output, *frame.arena);
    for (const int branch : routes.taken)
      scatter_rows(result(branch), routes.order + routes.begin[branch], output);
  }
}

void Executor::collect_gradients(const Step& step, const Routes& routes, const Frame& frame) {
  const PlannedSwitch& planned = plan_->switches[step.switch_index];
  const auto& targets = static_cast<const GradientRoutes&>(*step.node->payload);
  for (int i = 0; i < step.outputs; ++i) mark_absent(values_[step.first_output + i]);
  for (const int branch : routes.taken) {
    const std::vector<int>& results = planned.branches[branch].results;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Value& part = values_[results[i]];
      const int target = targets.outputs[branch][i];
      Value& output = values_[step.first_output + target];
      if (!part.present) continue;
      if (targets.has_rows[target] && routes.taken.size() > 1) {
        if (!output.present) {
          output.set_shape(with_row_count(part.shape, routes.rows));
          allocate_value(output, *frame.arena);
          zero_bytes(output.data, output.bytes());
        }
        require(part.shape == with_row_count(output.shape, routes.count[branch]),
                "\"{}\": a gradient of shape {} does not fit its branch's rows", planned.name,
                part.shape);
        scatter_rows(part, routes.order + routes.begin[branch], output);
      } else if (!output.present) {
        alias_value(output, part);
      } else {
        Value earlier = output;
        allocate_value(output, *frame.arena);
        add_arrays(output.dtype, earlier.data, part.data, output.data, output.size);
        release_value(earlier);
      }
    }
  }
}

}  // namespace switchyard::detail
