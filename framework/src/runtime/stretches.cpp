#include "runtime/stretches.hpp"

#include <numeric>

#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "runtime/plan.hpp"

namespace switchyard::detail {
namespace {

// In bytes. A group's values and a step's weights share the second-level cache.
constexpr Index cached_values = 512 << 10;
constexpr Index cached_weights = 256 << 10;
// Larger weights come from memory for each group, which pays only with this many uses of each.
constexpr Index uses_of_large_weights = 128;
// A step that wants more rows than this is left to the whole batch.
constexpr Index most_wanted_rows = 16;

bool leads_with_rows(const Dims& shape) { return shape.rank() > 0 && is_rows(shape[0]); }

bool is_fixed(const Type& type) {
  const Dims& shape = type.shape;
  return (leads_with_rows(shape) ? shape.without(0) : shape).known();
}

// Of one row, if it has rows.
Index bytes_in(const Type& type) {
  const Dims& shape = type.shape;
  if (type.is_left_out()) return 0;
  return shape.product(leads_with_rows(shape) ? 1 : 0, shape.rank()) * bytes_of(type.dtype);
}

// What a step asks of a group's size.
struct Wish {
  Index least_rows = 1;
  Index most_rows = std::numeric_limits<Index>::max();
};

std::optional<Wish> wish_of(const Node& node) {
  const OpDef& op = *node.op;
  if (op.bodies != nullptr || op.has(is_random | has_effect | manages_outputs | rereads_weights) ||
      !std::ranges::all_of(node.types, is_fixed) ||
      !std::ranges::all_of(node.inputs, is_fixed, type_of) ||
      !belongs_with_some_rows(node, batch_rows)) {
    return std::nullopt;
  }
  if (op.has(is_view) || op.first_shape_only == 0) return Wish();
  const Type& result = node.types[0];
  // Every group would repeat it.
  if (!leads_with_rows(result.shape))
    return bytes_in(result) <= cached_weights / 4 ? std::optional(Wish()) : std::nullopt;
  Index values = bytes_in(result);
  Index weights = 0;
  for (const Tensor& input : node.inputs)
    (has_rows(input) ? values : weights) += bytes_in(type_of(input));
  Wish wish{.most_rows = cached_values / std::max<Index>(values, 1)};
  if (op.prepare != nullptr && weights > cached_weights) {
    const Index uses = result.shape.product(1, result.shape.rank() - 1);
    wish.least_rows = ceil_div(uses_of_large_weights, std::max<Index>(uses, 1));
  }
  return wish.least_rows <= most_wanted_rows ? std::optional(wish) : std::nullopt;
}

class StretchFinder {
 public:
  explicit StretchFinder(const Plan& plan)
      : plan_(plan),
        steps_(plan.main.steps),
        lives_(plan.slots.size()),
        tied_across_(steps_.size() + 2) {
    for (int i = 0; i < std::ssize(steps_); ++i) {
      for (const int slot : steps_[i].inputs.of(plan.operands)) lives_[slot].last_use = i;
      for (const int slot : steps_[i].releases.of(plan.releases)) lives_[slot].release = i;
      for (Life& life : steps_[i].outputs.of(lives_)) life.start = i;
    }
    for (const int slot : plan.main.results)
      lives_[slot].last_use = static_cast<int>(steps_.size());
    // These hold a count of rows, or rows of a size that only the run knows.
    for (std::size_t slot = 0; slot < lives_.size(); ++slot) {
      const Type& type = *plan.slots[slot];
      const bool is_tied =
          is_rows(type.symbol) || (leads_with_rows(type.shape) && type.shape[0] != batch_rows);
      if (!is_tied || lives_[slot].last_use < 0) continue;
      ++tied_across_[lives_[slot].start + 1];
      --tied_across_[lives_[slot].last_use + 1];
    }
    std::partial_sum(tied_across_.begin(), tied_across_.end(), tied_across_.begin());
  }

  std::vector<Stretch> run() {
    int begin = 0;
    Wish joint;
    for (int i = 0; i <= std::ssize(steps_); ++i) {
      const auto wish = i < std::ssize(steps_) ? wish_of(*steps_[i].node) : std::nullopt;
      const Index rows = std::max(joint.least_rows, joint.most_rows);
      if (!wish || wish->least_rows / 2 >= rows) {
        add(begin, i, rows);
        begin = wish ? i : i + 1;
        joint = {};
      }
      if (wish) {
        joint = {std::max(joint.least_rows, wish->least_rows),
                 std::min(joint.most_rows, wish->most_rows)};
      }
    }
    return std::move(found_);
  }

 private:
  // In steps.
  struct Life {
    int start = -1, last_use = -1, release = -1;
  };

  void add(int begin, int end, Index rows) {
    while (begin < end && tied_across_[begin] > 0) ++begin;
    while (begin < end && tied_across_[end] > 0) --end;
    const auto steps = std::span(steps_).subspan(begin, end - begin);
    const auto computes = [](const Step& step) { return step.op->prepare != nullptr; };
    // With less, copying the results together costs as much as is saved.
    if (std::ranges::count_if(steps, computes) < 2) return;
    Stretch& stretch = found_.emplace_back(Stretch{begin, end, rows});
    const auto crossing = [&](int slot) {
      return Stretch::Crossing{slot, leads_with_rows(plan_.slots[slot]->shape),
                               lives_[slot].release >= begin && lives_[slot].release < end};
    };
    std::vector<int> inputs;
    for (const Step& step : steps) {
      std::ranges::copy_if(step.inputs.of(plan_.operands), std::back_inserter(inputs),
                           [&](int slot) { return lives_[slot].start < begin; });
      for (int slot = step.outputs.first; slot < step.outputs.first + step.outputs.count; ++slot) {
        if (lives_[slot].last_use >= end) stretch.outputs.push_back(crossing(slot));
      }
    }
    std::ranges::sort(inputs);
    inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
    std::ranges::transform(inputs, std::back_inserter(stretch.inputs), crossing);
  }

  const Plan& plan_;
  const std::vector<Step>& steps_;
  std::vector<Life> lives_;       // For each slot.
  std::vector<int> tied_across_;  // Before each step: how many live values cannot be cut by rows.
  std::vector<Stretch> found_;
};

}  // namespace

Index Stretch::groups_for(Index rows, int threads) const {
  if (rows <= group_rows) return 1;
  const Index groups = std::min(rows, round_up(ceil_div(rows, group_rows), threads));
  // Sharing out each step is better than leaving a fifth of the threads idle.
  return 5 * groups >= 4 * round_up(groups, threads) ? groups : 1;
}

std::vector<Stretch> find_stretches(const Plan& plan) { return StretchFinder(plan).run(); }

}  // namespace switchyard::detail
