#include "training/scoring_graph.hpp"

#include <set>
#include <switchyard/ops.hpp>

#include "graph/leaves.hpp"
#include "ops/effects.hpp"
#include "passes/lowering.hpp"
#include "scores/loss.hpp"
#include "scores/metric.hpp"

namespace switchyard::detail {
namespace {

// A model's graph with its layers inlined, for losses and metrics to build on.
class InlinedModel {
 public:
  InlinedModel(const Function& graph, bool training)
      : training_(training), originals_(graph.results) {
    for (const Node* node : sorted_nodes(graph)) {
      if (!is_global(*node)) std::ranges::copy(node->outputs(), std::back_inserter(originals_));
    }
    inlined_ = inline_calls({graph.parameters, originals_}, training);
  }

  // The results, and then every tensor between the layers.
  const Tensors& tensors() const { return inlined_.results; }

  // A user's loss may call layers, draw random numbers or ask for ops::training(). It may also use
  // the model's own tensors, whose draws and effects must not happen a second time.
  Function complete(const Function& scoring, PlanPremises& premises) const {
    const Ordering model(inlined_);
    const TensorSet fed(scoring.parameters.begin(), scoring.parameters.end());
    Function added = scoring;
    const Nodes nodes = sorted_nodes(scoring.results, [&](const Tensor& tensor) {
      if (is_global(node_of(tensor)) || fed.contains(tensor)) return true;
      require(!node_of(tensor).is(placeholder_op),
              "a loss or metric uses a tensor that does not come from the model's inputs");
      const bool is_inlined = model.number_of(tensor) != TensorNumbers::none;
      if (is_inlined) added.parameters.push_back(tensor);
      return is_inlined;
    });
    premises.add_layers_of_objective(added);
    if (std::ranges::none_of(nodes, needs_inlining) && !uses_originals(nodes)) return scoring;
    Tensors arguments = added.parameters;
    added.parameters.insert(added.parameters.end(), originals_.begin(), originals_.end());
    arguments.insert(arguments.end(), tensors().begin(), tensors().end());
    return inline_calls({scoring.parameters, replay(added, arguments)}, training_);
  }

 private:
  static bool needs_inlining(const Node* node) {
    return !node->bodies.empty() || node->is(training_op) || node->op->has(is_random);
  }

  bool uses_originals(const Nodes& nodes) const {
    const std::unordered_set<const Node*> used(nodes.begin(), nodes.end());
    return std::ranges::any_of(originals_,
                               [&](const Tensor& x) { return used.contains(&node_of(x)); });
  }

  bool training_;
  Tensors originals_;
  Function inlined_;
};

}  // namespace

ScoringGraph scoring_graph(const ModelGraph& graph, const Objective& objective,
                           const Signature& signature, PlanPremises& premises) {
  const InlinedModel model(graph.function, signature.purpose.training);
  Function scoring{graph.function.parameters, {}};
  const Tensors outputs = graph.layout.restore(model.tensors());
  const auto add_parameter = [&](const Signature::Column& column) {
    return scoring.parameters.emplace_back(make_placeholder({column.dtype, column.shape}));
  };
  Tensors targets, weights;
  for (const auto& column : signature.targets) targets.push_back(add_parameter(column));
  for (const auto& column : signature.weights)
    weights.push_back(column ? add_parameter(*column) : Tensor());

  std::vector<Figure> loss_figures{{"loss", 0, 2, mean_per_row}};
  std::vector<Figure> metric_figures;
  std::set<std::string> taken{"loss"};
  Tensor total;
  Tensors losses, sums, unscored;
  std::size_t target = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Objective::Head& head = objective.heads[i];
    // A loss must still find the logits of an output that carries the model's added losses.
    const Tensor y_pred = without_named_losses(with_mask(outputs[i], {}));
    const std::string prefix = outputs.size() > 1 ? head.name + "_" : "";
    const OriginScope scope(std::make_shared<const std::string>(head.name));
    const LossSpec* loss = LossSpec::of(head.loss);
    if (loss == nullptr || !y_pred.is(outputs[i])) unscored.push_back(with_mask(outputs[i], {}));
    in_context(fmt::format("output \"{}\"", head.name), [&] {
      if (loss != nullptr) {
        const Tensor value = loss->reduce(targets[target], y_pred, mask_of(outputs[i]),
                                          weights[target], signature.purpose.cluster);
        const Tensor weighted = head.weight == 1 ? value : value * head.weight;
        total = total.defined() ? total + weighted : weighted;
        if (outputs.size() > 1) {
          losses.push_back(value);
          loss_figures.push_back({prefix + "loss", 2 * losses.size(), 2, mean_per_row});
        }
      }
      for (const auto& [metric, is_weighted] : head.measures) {
        const MetricSpec& spec = MetricSpec::of(metric);
        std::string name = prefix + spec.name;
        if (is_weighted && taken.contains(name)) name = prefix + "weighted_" + spec.name;
        for (int number = 1; !taken.insert(name).second; ++number)
          name = fmt::format("{}{}_{}", prefix, spec.name, number);
        Figure& figure = metric_figures.emplace_back(Figure{name, 0, 0, spec.result});
        for (const Tensor& sum : spec.sums(targets[target], y_pred, mask_of(outputs[i]),
                                           is_weighted ? weights[target] : Tensor())) {
          figure.count += sums.emplace_back(sum).shape().size();
        }
      }
    });
    if (head.takes_targets()) ++target;
  }

  std::size_t next = 2 * loss_figures.size();
  for (Figure& figure : metric_figures) {
    figure.first = std::exchange(next, next + figure.count);
    loss_figures.push_back(std::move(figure));
  }
  scoring.results = {total.defined() ? total : scalar(0, float32)};
  for (const Tensors* part : {&losses, &sums, &unscored})
    scoring.results.insert(scoring.results.end(), part->begin(), part->end());
  return {model.complete(scoring, premises),
          {std::move(loss_figures), losses.size(), sums.size(), next}};
}

}  // namespace switchyard::detail
