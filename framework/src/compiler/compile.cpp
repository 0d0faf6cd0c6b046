#include "compiler/compile.hpp"

#include "autodiff/autodiff.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/gradients.hpp"
#include "passes/lowering.hpp"
#include "passes/optimizing.hpp"
#include "runtime/preparing.hpp"

namespace switchyard::detail {
namespace {

// Each of these passes copies the graph, so it runs only where it has work.
Function lower(Function graph, const Compilation& options) {
  bool has_bodies = false;
  bool has_sizes = false;
  bool has_gradients = false;
  bool has_updates = false;
  visit_nested(graph, [&](const Node& node) {
    has_bodies |= !node.bodies.empty();
    has_sizes |= node.op->first_shape_only != any_count || (node.known && !is_global(node));
    has_gradients |= node.is(gradient_op);
    has_updates |= node.is(update_op);
  });
  if (has_bodies && has_sizes) graph = detach_sizes(graph);
  if (has_bodies) graph = close_branches(graph, options.sinking);
  if (has_gradients) graph = expand_gradients(graph);
  // A Predictor's caller reads the results in place, after the states have moved on.
  return has_updates ? copy_updated_values(graph, options.freezes_variables) : graph;
}

std::vector<PlannedGradient> add_gradients(Function& graph, const Compilation& options) {
  Tensors weights;
  for (const GradientRequest& request : options.gradients) weights.push_back(request.weight);
  auto [function, places] = differentiate(graph, weights);
  graph = std::move(function);

  std::vector<bool> factored(graph.results.size());
  if (options.engine.optimizes) {
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i])
        factored[*places[i]] = options.engine.tuned && options.gradients[i].may_be_factors;
    }
    graph = fold_constants(graph);
    if (options.engine.tuned) graph = chain_elementwise(graph);
    graph = factor_gradients(graph, factored);
  }
  std::vector<PlannedGradient> gradients;
  for (const std::optional<std::size_t>& place : places)
    gradients.push_back({place, place && factored[*place] ? Form::factors : Form::dense});
  return gradients;
}

}  // namespace

std::shared_ptr<const Plan> compile(const Function& function, const Compilation& options) {
  Function graph = lower(options.is_inlined
                             ? function
                             : inline_calls(function, options.training, options.keeps_added_losses),
                         options);
  if (options.freezes_variables) graph = freeze_variables(graph);
  graph =
      options.engine.optimizes ? fuse_epilogues(fold_constants(graph)) : decompose_fused_ops(graph);
  if (options.engine.optimizes && options.engine.tuned) {
    graph = chain_elementwise(graph);
    if (options.gradients.empty()) graph = fuse_expansions(graph);
  }
  const std::size_t forward_results = graph.results.size();
  std::vector<PlannedGradient> gradients;
  if (!options.gradients.empty()) gradients = add_gradients(graph, options);
  const OwnConstants own = options.freezes_variables ? take_constants(graph) : OwnConstants();
  const auto plan = std::make_shared<Plan>(std::move(graph), forward_results, std::move(gradients),
                                           options.engine);
  prepare_steps(*plan, own);
  return plan;
}

}  // namespace switchyard::detail
