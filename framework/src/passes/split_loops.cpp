// A turn is often too little work to share between threads. So a loop that treats rows apart
// becomes a switch with a copy of it for each thread, which takes its rows through all the turns.
#include "graph/leaves.hpp"
#include "graph/rows.hpp"
#include "kernels/kernel.hpp"
#include "ops/loop/loop.hpp"
#include "ops/switch/switch.hpp"
#include "passes/lowering.hpp"
#include "passes/reads.hpp"

namespace switchyard::detail {
namespace {

constexpr int most_groups = 8;  // Each is a copy of the body in the plan.
// Every thread reads all the weights in every turn, which takes many rows unless they stay cached.
constexpr Index cached_weights = 128 << 10;
constexpr Index least_rows_with_cached_weights = 2;
constexpr Index least_rows_otherwise = 48;

struct GroupsSpec {
  Index most, least_rows;
};

void row_groups_kernel(Kernel& k) {
  const auto [most, least_rows] = k.attributes<GroupsSpec>();
  const Index rows = k.out(0).size;
  const Index groups =
      std::clamp<Index>(rows / least_rows, 1, std::min<Index>(most, k.threads().count()));
  for (Index row = 0; row < rows; ++row)
    k.out(0).as<int>()[row] = static_cast<int>(row * groups / rows);
}

// It may move into a branch, since any grouping gives the same results.
constinit const OpDef row_groups_op{
    .name = "row_groups",
    .flags = is_internal | is_unfoldable,
    .infer =
        [](Inference& in) {
          in.outputs[0] = {int32, {in.shape_of_rank_at_least(0, 1)[0]}};
        },
    .kernel = row_groups_kernel,
    .gradient = no_gradient,
    .row_wise = always_row_wise};

Index weights_in(const Node& loop) {
  TensorSet seen;
  Index total = 0;
  const auto add = [&](const Tensor& x) {
    if (dims_of(x).known() && seen.insert(x).second) total += dims_of(x).size();
  };
  std::ranges::for_each(loop.inputs, add);
  visit_nested(loop.bodies[0], [&](const Node& node) {
    if (is_global(node)) add(node.output());
  });
  return total;
}

class Splitter {
 public:
  Splitter(const Function& function, int threads)
      : groups_(std::min(threads, most_groups)), read_(tensors_read(function)) {}

  Tensors operator()(const Node& node, Tensors inputs) const {
    if (!node.is(loop_op)) return clone_node(node, std::move(inputs), std::cref(*this));
    const auto with_rows = std::ranges::find_if(inputs, has_rows);
    if (with_rows == inputs.end() || !can_be_split(node, dims_of(*with_rows)[0]))
      return clone_node(node, std::move(inputs));
    SwitchSpec spec{.per_row = true, .name = std::string(hidden_switch), .runs_without_rows = true};
    for (int group = 0; group < groups_; ++group) spec.keys.push_back(group);
    const bool is_small = weights_in(node) <= cached_weights;
    const Tensor groups = apply(
        row_groups_op, {*with_rows},
        GroupsSpec{groups_, is_small ? least_rows_with_cached_weights : least_rows_otherwise});
    return make_switch(groups, spec,
                       [&](std::size_t /*group*/) { return clone_node(node, inputs); });
  }

 private:
  bool can_be_split(const Node& loop, Index rows) const {
    const auto can_come_from_a_branch = [&](const Tensor& output) {
      return has_rows(output) || (dims_of(output).known() && !read_.contains(output));
    };
    const auto can_be_captured = [](const Tensor& x) {
      return dims_of(x).rank() == 0 || has_rows(x) || dims_of(x)[0] >= 0;
    };
    // Draws follow the positions of rows, and must not depend on the threads.
    return counts_rows(rows) && runs_on_some_rows(loop, rows) && !has_op_with(is_random, loop) &&
           std::ranges::all_of(loop.outputs(), can_come_from_a_branch) &&
           std::ranges::all_of(loop.inputs, can_be_captured);
  }

  int groups_;
  TensorSet read_;
};

}  // namespace

Function split_loops(const Function& function, int threads) {
  const Splitter splitter(function, threads);
  return {function.parameters, replay(function, function.parameters, std::cref(splitter))};
}

}  // namespace switchyard::detail
