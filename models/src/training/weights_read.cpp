#include "training/weights_read.hpp"

namespace switchyard::detail {
namespace {

constexpr int no_weight = -1;

void make_set(std::vector<int>& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

// Without those that only its bodies read.
std::vector<int> read_by(const Routine& routine, const Plan& plan,
                         const std::vector<int>& weight_in_slot) {
  std::vector<int> weights;
  const auto note = [&](std::span<const int> slots) {
    for (const int slot : slots) {
      if (weight_in_slot[slot] != no_weight) weights.push_back(weight_in_slot[slot]);
    }
  };
  for (const Step& step : routine.steps) note(step.inputs.of(plan.operands));
  note(routine.results);
  make_set(weights);
  return weights;
}

}  // namespace

WeightsRead::WeightsRead(const Plan& plan, const Tensors& weights) : by_body_(plan.body_count) {
  std::vector<int> weight_in_slot(plan.slots.size(), no_weight);
  for (int i = 0; i < std::ssize(weights); ++i) {
    if (const int slot = plan.slot_of(weights[i]); slot >= 0) weight_in_slot[slot] = i;
  }
  by_main_ = read_by(plan.main, plan, weight_in_slot);
  std::size_t total = 0;
  for (const Nest& nest : plan.nests) {
    for (const Routine& body : nest.bodies) {
      by_body_[body.index] = read_by(body, plan, weight_in_slot);
      total += by_body_[body.index].size();
    }
  }
  // No route then makes a warm step allocate.
  by_bodies_entered_.reserve(total);
  by_all_.reserve(weights.size());
}

std::span<const int> WeightsRead::in_last_run(const Executor& executor) {
  by_bodies_entered_.clear();
  for (const int body : executor.bodies_entered())
    std::ranges::copy(by_body_[body], std::back_inserter(by_bodies_entered_));
  make_set(by_bodies_entered_);
  by_all_.clear();
  std::ranges::set_union(by_main_, by_bodies_entered_, std::back_inserter(by_all_));
  return by_all_;
}

}  // namespace switchyard::detail
