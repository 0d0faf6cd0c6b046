#include "runtime/executor.hpp"

#include "graph/leaves.hpp"
#include "kernels/denormals.hpp"
#include "runtime/estimates.hpp"
#include "runtime/profile.hpp"

namespace switchyard::detail {
namespace {

constexpr std::uint64_t never_seen = ~std::uint64_t{0};

// Lets the arenas take locks while bodies run side by side.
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

void take_form(Value& value, Form form) {
  value.form = form;
  if (value.is_left_out()) value.size = 0;
}

}  // namespace

class Executor::Host final : public BodyHost {
 public:
  Host(Executor& executor, const Nest& nest) : executor_(executor), nest_(nest) {}

  std::span<Value> parameters(int body) override {
    return nest_.bodies[body].parameters.of(executor_.values_);
  }
  void run(int body, const Frame& frame) override {
    executor_.run_steps(nest_.bodies[body].steps, frame);
  }
  const Value& result(int body, std::size_t i) override {
    return executor_.values_[nest_.bodies[body].results[i]];
  }
  void release(int body) override { executor_.release(nest_.bodies[body].final_releases); }
  Index work_per_row(int body) override { return nest_.bodies[body].work_per_row; }
  bool has_lanes(const Frame& frame) override {
    return nest_.may_use_lanes && frame.threads->count() > 1;
  }

  void run_side_by_side(Index count, const Frame& frame,
                        const std::function<void(Index, const Frame&)>& task) override {
    const SharedArenas shared(executor_.arenas_);
    frame.threads->for_each(count, [&](Index i, int lane) {
      Frame own = frame;
      own.arena = &executor_.arenas_[lane];
      own.threads = &frame.threads->lane(lane);
      task(i, own);
    });
  }

  Index callers_row(Index row, const Frame& frame) override {
    for (const Frame* level = &frame; level != nullptr; level = level->outer) {
      if (row >= level->rows) return row;
      if (level->positions != nullptr) row = level->positions[row];
    }
    const RunOptions& options = executor_.options_;
    return options.row_numbers != nullptr ? options.row_numbers[row] : options.first_row + row;
  }

 private:
  Executor& executor_;
  const Nest& nest_;
};

Executor::Executor(std::shared_ptr<const Plan> plan, int threads)
    : plan_(std::move(plan)),
      threads_(threads),
      values_(plan_->slots.size()),
      seen_versions_(plan_->step_count, never_seen),
      usage_(*plan_, values_, runners_) {
  Index lanes = 1;
  for (const Nest& nest : plan_->nests) {
    runners_.push_back(nest.node->op->bodies->make_runner(*nest.node));
    if (nest.may_use_lanes)
      lanes = std::max(lanes, std::min<Index>(std::ssize(nest.bodies), threads));
  }
  for (Index lane = 0; lane < lanes; ++lane) arenas_.emplace_back(plan_->options.poison);
  for (std::size_t slot = 0; slot < values_.size(); ++slot) {
    values_[slot].dtype = plan_->slots[slot]->dtype;
    take_form(values_[slot], plan_->slots[slot]->form);
  }
  for (const Node* node : plan_->globals) {
    Value& value = values_[plan_->global_slots.find(node)];
    value.present = true;
    if (node->known || node->is(variable_op)) {
      value = borrow_value(node->known ? *node->known : weight_of(node->output()).value);
    } else if (!value.is_left_out()) {
      value.set_shape(node->types[0].shape);  // Its readers have it in another form.
    }
  }
  operands_.reserve(plan_->operands.size());
  for (const int slot : plan_->operands) operands_.push_back(&values_[slot]);
}

void Executor::reserve(Index rows) {
  const MemoryEstimate estimate(*plan_, rows);
  for (Arena& arena : arenas_)
    arena.reserve(&arena == &arenas_.front() ? estimate.first_lane : estimate.other_lanes);
}

Index Executor::peak_bytes() const {
  Index total = 0;
  for (const Arena& arena : arenas_) total += arena.peak();
  return total;
}

Index Executor::held_bytes() const {
  Index total = 0;
  for (const Arena& arena : arenas_) total += arena.capacity();
  return total;
}

void Executor::rebind(const Tensor& variable, void* data) {
  if (const int slot = plan_->slot_of(variable); slot >= 0) values_[slot].data = data;
}

void Executor::clear_route_counts() {
  for (const auto& runner : runners_) std::ranges::fill(runner->rows_taken(), 0);
}

Frame Executor::begin_run(const RunOptions& options) {
  for (Arena& arena : arenas_) arena.reset();
  options_ = options;
  return {{.arena = &arenas_.front(),
           .threads = &threads_,
           .tuned = plan_->options.tuned,
           .seed = options.seed,
           .step = options.step,
           .row_share = options.row_share,
           .counted_losses = usage_.counted_losses()},
          options.rows};
}

void Executor::run(const RunOptions& options) {
  const FlushDenormals flush;
  run_steps(plan_->main.steps, begin_run(options));
}

const Effects& Executor::run_with_effects(const RunOptions& options) {
  const FlushDenormals flush;
  const Frame frame = begin_run(options);
  const std::span steps(plan_->main.steps);
  run_steps(steps.first(plan_->forward_steps), frame);
  const Effects& effects = usage_.search();
  run_steps(steps.subspan(plan_->forward_steps), frame);
  return effects;
}

void Executor::run_steps(std::span<const Step> steps, const Frame& frame) {
  for (const Step& step : steps) {
    if (step.nest >= 0) {
      Host host(*this, plan_->nests[step.nest]);
      runners_[step.nest]->run(step.inputs.of(operands_), step.outputs.of(values_), frame, host);
    } else {
      try {
        const StepTimer timer(*step.node);
        run_step(step, frame);
      } catch (const Error& error) {
        const auto& layer = step.node->origin;
        fail("{}{}: {}", layer ? fmt::format("layer \"{}\": ", *layer) : "", step.op->name,
             error.what());
      }
    }
    release(step.releases);
  }
}

void Executor::run_step(const Step& step, const Frame& frame) {
  const OpDef& op = *step.op;
  const std::span inputs = step.inputs.of(operands_);
  const std::span outputs = step.outputs.of(values_);
  bool present = true;
  std::uint64_t version = 0;
  for (const Value* input : inputs) {
    present &= input->present;
    version += input->shape_version;
  }

  if (!present || op.has(manages_outputs)) {
    for (Value& output : outputs) mark_absent(output);
    if (!op.has(manages_outputs)) return;
  } else {
    std::uint64_t& seen = seen_versions_[step.index];
    if (version != seen || op.first_extent < step.inputs.count) {
      seen = never_seen;
      infer_shapes(step, *frame.arena);
      seen = version;
    }
    place_outputs(step, frame);
    const bool is_empty = std::ranges::all_of(outputs, [](const Value& v) { return v.size == 0; });
    if (op.kernel == nullptr || (is_empty && !op.has(is_pinned))) return;
  }
  Kernel kernel(op, step.node->attributes, inputs, outputs.data(), step.prepared, frame);
  op.kernel(kernel);
}

void Executor::infer_shapes(const Step& step, Arena& arena) {
  // Even a step with many outputs then takes nothing from the heap or from a small stack.
  Block* memory = arena.take(step.outputs.count * Index{sizeof(Type)});
  const std::span types(static_cast<Type*>(memory->data()), step.outputs.count);
  std::ranges::uninitialized_default_construct(types);
  Inference inference{step.inputs.of(operands_), types, step.node->attributes};
  step.op->infer(inference);
  for (int i = 0; i < step.outputs.count; ++i) {
    Value& output = step.outputs.of(values_)[i];
    output.set_shape(types[i].shape);
    take_form(output, types[i].form);
  }
  Arena::release(memory);
}

void Executor::place_outputs(const Step& step, const Frame& frame) {
  Value& first = values_[step.outputs.first];
  if (step.op->has(is_view)) return share_memory(first, *operands_[step.inputs.first]);
  std::span outputs = step.outputs.of(values_);
  if (step.op->has(works_in_place)) {
    for (const int slot : step.releases.of(plan_->releases)) {
      const Value& dying = values_[slot];
      if (slot != step.outputs.first && dying.block != nullptr && Arena::is_unique(dying.block) &&
          dying.dtype == first.dtype && dying.size == first.size) {
        share_memory(first, dying);
        outputs = outputs.subspan(1);
        break;
      }
    }
  }
  for (Value& output : outputs) {
    output.present = true;
    if (!output.is_left_out()) allocate_value(output, *frame.arena);
  }
}

}  // namespace switchyard::detail
