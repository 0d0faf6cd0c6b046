#include "runtime/executor.hpp"

#include "graph/leaves.hpp"
#include "kernels/denormals.hpp"
#include "ops/elementwise.hpp"
#include "runtime/estimates.hpp"
#include "runtime/profile.hpp"

namespace switchyard::detail {
namespace {

constexpr std::uint64_t never_seen = ~std::uint64_t{0};
// What one program can count on keeping in a last-level cache that it shares.
constexpr Index usual_cache_bytes = Index{8} << 20;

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
    executor_.body_log_.note(nest_.bodies[body].index);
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
      usage_(*plan_, values_) {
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

void Executor::reserve(Index rows, const Measures* largest) {
  const MemoryEstimate estimate(*plan_, rows, largest);
  for (Arena& arena : arenas_)
    arena.reserve(&arena == &arenas_.front() ? estimate.first_lane : estimate.other_lanes);
  Index group_rows = 0;
  for (const Stretch& stretch : plan_->stretches) {
    if (rows > stretch.group_rows) group_rows = std::max(group_rows, stretch.group_rows);
  }
  if (group_rows == 0) return;
  make_group_executors();
  const Index bytes = MemoryEstimate(*plan_, group_rows, largest).first_lane;
  for (const auto& lane : group_executors_) lane->arenas_.front().reserve(bytes);
}

Index Executor::peak_bytes() const {
  Index total = 0;
  for (const Arena& arena : arenas_) total += arena.peak();
  for (const auto& lane : group_executors_) total += lane->peak_bytes();
  return total;
}

Index Executor::held_bytes() const {
  Index total = 0;
  for (const Arena& arena : arenas_) total += arena.capacity();
  for (const auto& lane : group_executors_) total += lane->held_bytes();
  return total;
}

void Executor::rebind(const Tensor& variable, void* data) {
  if (const int slot = plan_->slot_of(variable); slot >= 0) values_[slot].data = data;
}

void Executor::clear_route_counts() {
  for (const auto& runner : runners_) runner->start_counting();
}

Frame Executor::begin_run(const RunOptions& options) {
  for (Arena& arena : arenas_) arena.reset();
  options_ = options;
  body_log_.clear();
  return {{.arena = &arenas_.front(),
           .threads = &threads_,
           .tuned = plan_->options.tuned,
           .weights_outgrow_caches = plan_->prepared_bytes > usual_cache_bytes,
           .seed = options.seed,
           .step = options.step,
           .row_share = options.row_share,
           .counted_losses = &usage_.counted_losses(),
           .stream = options.stream},
          options.rows};
}

void Executor::run(const RunOptions& options) {
  const FlushDenormals flush;
  run_depth_first(begin_run(options));
}

const Effects& Executor::run_with_effects(const RunOptions& options) {
  const FlushDenormals flush;
  Frame frame = begin_run(options);
  const std::span steps(plan_->main.steps);
  usage_.begin_trail();
  frame.leaves_trail = true;
  run_steps(steps.first(plan_->forward_steps), frame);
  frame.leaves_trail = false;
  const Effects& effects = usage_.search();
  run_steps(steps.subspan(plan_->forward_steps), frame);
  return effects;
}

void Executor::run_steps(std::span<const Step> steps, const Frame& frame) {
  bool is_done = false;
  for (const Step& step : steps) {
    if (step.nest >= 0) {
      Host host(*this, plan_->nests[step.nest]);
      runners_[step.nest]->run(step.inputs.of(operands_), step.outputs.of(values_), frame, host);
      if (frame.leaves_trail) usage_.note_bodies(step, runners_[step.nest]->last_run());
    } else if (!std::exchange(is_done, false)) {
      try {
        const StepTimer timer(*step.node);
        // A stretch may begin or end between a product and its finish.
        is_done = run_step(step, step.may_do_next && &step != &steps.back(), frame);
        if (step.effect >= 0 && frame.leaves_trail) usage_.note_effect(step, frame.turn);
      } catch (const Error& error) {
        const auto& layer = step.node->origin;
        fail("{}{}: {}", layer ? fmt::format("layer \"{}\": ", *layer) : "", step.op->name,
             error.what());
      }
    }
    release(step.releases);
  }
}

// Returns whether it did the next step too.
bool Executor::run_step(const Step& step, bool may_do_next, const Frame& frame) {
  const OpDef& op = *step.op;
  const std::span outputs = step.outputs.of(values_);
  if (op.has(manages_outputs) || !update_shapes(step, *frame.arena)) {
    for (Value& output : outputs) mark_absent(output);
    if (!op.has(manages_outputs)) return false;
  } else {
    place_outputs(step, frame);
    const bool is_empty = std::ranges::all_of(outputs, [](const Value& v) { return v.size == 0; });
    if (op.kernel == nullptr || (is_empty && !op.has(is_pinned))) return false;
  }
  Kernel kernel(op, step.node->attributes, step.inputs.of(operands_), outputs.data(), step.prepared,
                frame);
  const Step* next = &step + 1;
  const bool does_next = may_do_next && can_finish(step, *next, *frame.arena);
  does_next ? run_finishing(kernel, *next) : op.kernel(kernel);
  return does_next;
}

// False if an input is absent.
bool Executor::update_shapes(const Step& step, Arena& arena) {
  std::uint64_t version = 0;
  for (const Value* input : step.inputs.of(operands_)) {
    if (!input->present) return false;
    version += input->shape_version;
  }
  std::uint64_t& seen = seen_versions_[step.index];
  if (version != seen || step.op->first_extent < step.inputs.count) {
    seen = never_seen;
    infer_shapes(step, arena);
    seen = version;
  }
  return true;
}

// Not if the next step would give more values than the product, or fail: it then runs by itself.
bool Executor::can_finish(const Step& product, const Step& next, Arena& arena) {
  const Value& sums = values_[product.outputs.first];
  const auto fits = [&](const Value* input) {
    const Dims& shape = input->shape;
    return shape.rank() <= sums.shape.rank() &&
           std::equal(shape.begin(), shape.end(), sums.shape.end() - shape.rank(),
                      [](Index own, Index size) { return own == 1 || own == size; });
  };
  return sums.size > 0 && std::ranges::all_of(next.inputs.of(operands_), fits) &&
         update_shapes(next, arena);
}

void Executor::run_finishing(Kernel& kernel, const Step& next) {
  Value& result = values_[next.outputs.first];
  share_memory(result, kernel.out(0));
  const Formula formula = formula_of(*next.op, next.node->attributes);
  const BoundFormula bound(formula, next.inputs.of(operands_), result);
  const std::optional<Bounds> bounds = formula.as_bounds();
  kernel.offer_finish(bounds ? Finish{.bounds = *bounds} : Finish{.finisher = &bound});
  kernel.op().kernel(kernel);
  if (kernel.take_finish() != Finish{}) bound.run(kernel.threads());
}

void Executor::infer_shapes(const Step& step, Arena& arena) {
  Type only;
  // Even a step with many outputs takes nothing from the heap or from a small stack.
  Block* memory =
      step.outputs.count > 1 ? arena.take(step.outputs.count * Index{sizeof(Type)}) : nullptr;
  const std::span types(memory != nullptr ? static_cast<Type*>(memory->data()) : &only,
                        step.outputs.count);
  if (memory != nullptr) std::ranges::uninitialized_default_construct(types);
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
