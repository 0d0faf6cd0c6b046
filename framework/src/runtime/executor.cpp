#include "runtime/executor.hpp"

#include "autodiff/presence.hpp"
#include "graph/effects.hpp"
#include "graph/leaves.hpp"
#include "kernels/denormals.hpp"
#include "runtime/profile.hpp"

namespace switchyard::detail {
namespace {

constexpr std::uint64_t never_seen = ~std::uint64_t{0};

}  // namespace

Executor::Executor(std::shared_ptr<const Plan> plan, int threads)
    : plan_(std::move(plan)),
      threads_(threads),
      values_(plan_->slots.size()),
      seen_versions_(plan_->step_count, never_seen),
      routes_(plan_->switches.size()),
      used_in_(plan_->slots.size()) {
  for (int lane = 0; lane < threads; ++lane) arenas_.emplace_back(plan_->options.poison);
  for (std::size_t slot = 0; slot < values_.size(); ++slot)
    values_[slot].dtype = plan_->slots[slot].dtype;
  for (const auto& [node, slot] : plan_->globals) {
    values_[slot] = borrow_value(node->known ? *node->known : weight_of(node->output()).value);
  }
  for (const int slot : plan_->operands) operands_.push_back(&values_[slot]);
  for (std::size_t i = 0; i < routes_.size(); ++i) {
    if (plan_->switches[i].forward >= 0) continue;
    const std::size_t branches = plan_->switches[i].branches.size();
    routes_[i].taken.reserve(branches);
    routes_[i].begin.resize(branches);
    routes_[i].count.resize(branches);
    routes_[i].totals.resize(branches);
  }
}

void Executor::reserve(Index bytes) {
  for (Arena& arena : arenas_) arena.reset(bytes);
}

Index Executor::peak_bytes() const {
  Index total = 0;
  for (const Arena& arena : arenas_) total += arena.peak();
  return total;
}

void Executor::rebind(const Tensor& variable, void* data) {
  const auto found = plan_->globals.find(&node_of(variable));
  if (found != plan_->globals.end()) values_[found->second].data = data;
}

void Executor::clear_route_counts() {
  for (Routes& routes : routes_) std::ranges::fill(routes.totals, 0);
}

Executor::Frame Executor::begin_run(const RunOptions& options) {
  reserve(0);
  options_ = options;
  Frame frame;
  frame.arena = &arenas_.front();
  frame.threads = &threads_;
  frame.tuned = plan_->options.tuned;
  frame.seed = options.seed;
  frame.step = options.step;
  frame.rows = options.rows;
  frame.row_share = options.row_share;
  return frame;
}

void Executor::run(const RunOptions& options) {
  const FlushDenormals flush;
  run_steps(plan_->main.steps, begin_run(options));
}

const Effects& Executor::run_with_effects(const RunOptions& options, std::size_t results) {
  const FlushDenormals flush;
  const Frame frame = begin_run(options);
  // Steps stand in the order of the results that need them, and take their slots in that order.
  const std::span steps(plan_->main.steps);
  auto rest = steps.begin();
  for (const int slot : std::span(plan_->main.results).first(results)) {
    const auto maker = std::ranges::partition_point(
        steps, [&](const Step& step) { return step.first_output + step.outputs <= slot; });
    if (maker != steps.end() && maker->first_output <= slot) rest = std::max(rest, maker + 1);
  }
  run_steps({steps.begin(), rest}, frame);
  find_effects(results);
  run_steps({rest, steps.end()}, frame);
  return effects_;
}

void Executor::run_steps(std::span<const Step> steps, const Frame& frame) {
  for (const Step& step : steps) {
    if (step.switch_index >= 0) {
      run_switch(step, frame);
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
  Value* const* inputs = operands_.data() + step.first_input;
  const std::span outputs(&values_[step.first_output], step.outputs);
  bool present = &op != &one_if_used_op || used_in_[plan_->operands[step.first_input]] == search_;
  std::uint64_t version = 0;
  for (int i = 0; i < step.inputs; ++i) {
    present &= inputs[i]->present;
    version += inputs[i]->shape_version;
  }

  if (!present || op.has(manages_outputs)) {
    for (Value& output : outputs) mark_absent(output);
    if (!op.has(manages_outputs)) return;
  } else {
    std::uint64_t& seen = seen_versions_[step.index];
    if (version != seen || op.has(reads_extents)) {
      seen = never_seen;
      infer_shapes(step);
      seen = version;
    }
    place_outputs(step, frame);
    const bool is_empty = std::ranges::all_of(outputs, [](const Value& v) { return v.size == 0; });
    if (op.kernel == nullptr || (is_empty && !op.has(is_pinned))) return;
  }
  Kernel kernel(*step.node, inputs, outputs.data(), step.prepared.get(), frame);
  op.kernel(kernel);
}

void Executor::infer_shapes(const Step& step) {
  constexpr int usual_outputs = 8;
  std::array<Type, usual_outputs> few;
  thread_local std::vector<Type> many;
  if (step.outputs > usual_outputs) many.resize(step.outputs);
  const std::span types(step.outputs > usual_outputs ? many.data() : few.data(), step.outputs);
  Inference inference{std::span(operands_.data() + step.first_input, step.inputs), types,
                      step.node->attributes};
  step.op->infer(inference);
  for (int i = 0; i < step.outputs; ++i) values_[step.first_output + i].set_shape(types[i].shape);
}

void Executor::place_outputs(const Step& step, const Frame& frame) {
  Value& first = values_[step.first_output];
  if (step.op->has(is_view)) return share_memory(first, *operands_[step.first_input]);
  if (step.op->has(works_in_place)) {
    for (const int slot : step.releases) {
      const Value& dying = values_[slot];
      if (slot != step.first_output && dying.block != nullptr && Arena::is_unique(dying.block) &&
          dying.dtype == first.dtype && dying.size == first.size) {
        return share_memory(first, dying);
      }
    }
  }
  for (int i = 0; i < step.outputs; ++i)
    allocate_value(values_[step.first_output + i], *frame.arena);
}

}  // namespace switchyard::detail
