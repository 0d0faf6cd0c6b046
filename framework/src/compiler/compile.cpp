#include "compiler/compile.hpp"

#include "autodiff/autodiff.hpp"
#include "graph/bodies.hpp"
#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "ops/gradients.hpp"
#include "passes/lowering.hpp"
#include "passes/optimizing.hpp"
#include "runtime/preparing.hpp"

namespace switchyard::detail {
namespace {

// A function on its way through the passes. Walking a large graph costs as much as a pass does, so
// its ordering is kept until one of them changes something.
class Graph {
 public:
  explicit Graph(Function function) : function_(std::move(function)) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const Function& function() const { return function_; }
  const Ordering& ordering() { return ordering_ ? *ordering_ : ordering_.emplace(function_); }

  // No pass changes the parameters.
  void become(Function next) {
    if (std::ranges::equal(next.results, function_.results, TensorIdentity())) return;
    ordering_.reset();
    function_ = std::move(next);
  }
  void run(const Pass& pass) { become(pass(ordering())); }
  Function release() {
    ordering_.reset();
    return std::move(function_);
  }

 private:
  Function function_;
  std::optional<Ordering> ordering_;
};

struct Contents {
  explicit Contents(const Ordering& ordering) {
    visit_nested(ordering, [&](const Node& node) {
      bodies |= !node.bodies.empty();
      loops |= !node.bodies.empty() && node.op->bodies->repeats;
      sizes |= node.op->first_shape_only != any_count || (node.known && !is_global(node));
      gradients |= node.is(gradient_op);
      updates |= node.is(update_op);
    });
  }

  bool bodies = false, loops = false, sizes = false, gradients = false, updates = false;
};

// Each of these passes copies the graph, so it runs only where it has work.
void lower(Graph& graph, const Contents& has, const Compilation& options) {
  if (has.bodies && has.sizes) graph.become(detach_sizes(graph.function()));
  if (has.loops) graph.become(hoist_from_loops(graph.function(), !options.gradients.empty()));
  if (has.loops && options.engine.optimizes && options.threads > 1)
    graph.become(split_loops(graph.function(), options.threads));
  if (has.bodies) graph.become(close_branches(graph.function(), options.sinking));
  if (has.gradients) graph.become(expand_gradients(graph.function()));
  if (has.updates)
    graph.become(copy_updated_values(graph.function(), options.results_outlast_states));
}

void freeze(Graph& graph, const Compilation& options) {
  TensorSet spent;
  if (options.empties_variables) {
    visit_nested(graph.ordering(), [&](const Node& node) {
      if (node.is(variable_op)) spent.insert(node.output());
    });
    for (const Tensor& state : state_variables(graph.function())) spent.erase(state);
  }
  graph.run(freeze_variables);
  for (const Tensor& variable : spent) weight_of(variable).value = {};
}

void optimize(Graph& graph, const Compilation& options) {
  if (!options.engine.optimizes) return graph.run(decompose_fused_ops);
  graph.run(fold_constants);
  graph.run(fuse_epilogues);
  if (!options.engine.tuned) return;
  graph.run(chain_elementwise);
  if (options.gradients.empty()) graph.run(fuse_expansions);
}

std::vector<PlannedGradient> add_gradients(Graph& graph, const Compilation& options) {
  Tensors weights;
  for (const GradientRequest& request : options.gradients) weights.push_back(request.weight);
  auto [function, places] = differentiate(graph.ordering(), weights);
  graph.become(std::move(function));
  Tensors listed;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (places[i] && options.gradients[i].lists_rows)
      listed.push_back(graph.function().results[*places[i]]);
  }
  if (!listed.empty()) graph.become(list_gradient_rows(graph.function(), listed));

  std::vector<bool> factored(graph.function().results.size());
  if (options.engine.optimizes) {
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (places[i])
        factored[*places[i]] = options.engine.tuned && options.gradients[i].may_be_factors;
    }
    graph.run(fold_constants);
    if (options.engine.tuned) graph.run(chain_elementwise);
    graph.become(factor_gradients(graph.function(), factored));
  }
  std::vector<PlannedGradient> gradients;
  for (std::size_t i = 0; i < places.size(); ++i) {
    const Form unfactored = options.gradients[i].lists_rows ? Form::rows : Form::dense;
    gradients.push_back(
        {places[i], places[i] && factored[*places[i]] ? Form::factors : unfactored});
  }
  return gradients;
}

}  // namespace

std::shared_ptr<const Plan> compile(Function function, const Compilation& options) {
  Graph graph(options.is_inlined
                  ? std::move(function)
                  : inline_calls(function, options.training, options.keeps_added_losses));
  const Contents has(graph.ordering());
  lower(graph, has, options);
  if (options.freezes_variables) freeze(graph, options);
  optimize(graph, options);
  const std::size_t forward_results = graph.function().results.size();
  std::vector<PlannedGradient> gradients;
  if (!options.gradients.empty()) gradients = add_gradients(graph, options);
  if (has.loops && options.engine.optimizes && (has.gradients || !gradients.empty()))
    graph.run(list_entries_in_loops);
  if (has.loops && options.engine.optimizes && options.engine.tuned) graph.run(share_loop_products);
  Function compiled = graph.release();
  const OwnConstants own = options.freezes_variables ? take_constants(compiled) : OwnConstants();
  const auto plan = std::make_shared<Plan>(std::move(compiled), forward_results,
                                           std::move(gradients), options.engine);
  prepare_steps(*plan, own);
  return plan;
}

Function lowered_for_export(const Function& function) {
  Graph graph(inline_calls(function, false, false));
  lower(graph, Contents(graph.ordering()), {});
  graph.run(freeze_variables);
  graph.run(fold_constants);
  return graph.release();
}

}  // namespace switchyard::detail
