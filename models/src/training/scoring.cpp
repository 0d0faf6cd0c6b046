// The graph that scores a batch: the model, its losses and the sums of its metrics.
#include <set>
#include <switchyard/ops.hpp>

#include "passes/passes.hpp"
#include "training/loss.hpp"
#include "training/metric.hpp"
#include "training/step.hpp"

namespace switchyard::detail {
namespace {

double mean_per_row(std::span<const double> sums) { return sums[0] / sums[1]; }

// A model's graph with its layers inlined, for losses and metrics to build on.
class LoweredModel {
 public:
  LoweredModel(const Function& graph, bool training)
      : training_(training), originals_(graph.results), first_copy_(next_node_id()) {
    for (const Node* node : sorted_nodes(graph)) {
      if (!is_global(*node)) std::ranges::copy(node->outputs(), std::back_inserter(originals_));
    }
    copies_ = inline_calls({graph.parameters, originals_}, graph.parameters, training);
    first_added_ = next_node_id();
  }

  // The results, and then every tensor between the layers.
  const Tensors& tensors() const { return copies_; }

  // A user's loss may call layers, draw random numbers or ask for ops::training(). It may also use
  // the model's own tensors, whose draws and effects must not happen a second time.
  Function complete(const Function& scoring) const {
    Function added = scoring;
    const TensorSet fed(scoring.parameters.begin(), scoring.parameters.end());
    bool is_lowered = true;
    sorted_nodes(scoring.results, [&](const Tensor& tensor) {
      const Node& node = node_of(tensor);
      if (is_global(node) || fed.contains(tensor)) return true;
      require(!node.is(placeholder_op),
              "a loss or metric uses a tensor that does not come from the model's inputs");
      if (node.id >= first_copy_ && node.id < first_added_) {
        added.parameters.push_back(tensor);
        return true;
      }
      is_lowered &= node.id >= first_added_ && node.bodies.empty() && !node.is(training_op) &&
                    !node.op->has(is_random);
      return false;
    });
    if (is_lowered) return scoring;
    Tensors arguments = added.parameters;
    added.parameters.insert(added.parameters.end(), originals_.begin(), originals_.end());
    arguments.insert(arguments.end(), copies_.begin(), copies_.end());
    const Function whole{scoring.parameters, replay(added, arguments)};
    return {whole.parameters, inline_calls(whole, whole.parameters, training_)};
  }

 private:
  bool training_;
  Tensors originals_, copies_;
  std::uint64_t first_copy_, first_added_;  // Node ids.
};

}  // namespace

Function BatchStep::scoring_graph(const ModelGraph& graph, const Objective& objective) {
  const LoweredModel model(graph.function, signature_.training);
  Function scoring{graph.function.parameters, {}};
  const Tensors outputs = graph.layout.restore(model.tensors());
  const auto add_parameter = [&](const Signature::Column& column) {
    return scoring.parameters.emplace_back(make_placeholder({column.dtype, column.shape}));
  };
  Tensors targets, weights;
  for (const auto& column : signature_.targets) targets.push_back(add_parameter(column));
  for (const auto& column : signature_.weights)
    weights.push_back(column ? add_parameter(*column) : Tensor());

  std::vector<Totals::Figure> loss_figures{{"loss", 0, 2, mean_per_row}};
  std::vector<Totals::Figure> metric_figures;
  std::set<std::string> taken{"loss"};
  Tensor total;
  Tensors losses, sums, unscored;
  std::size_t target = 0;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Objective::Head& head = objective.heads[i];
    const Tensor y_pred = with_mask(outputs[i], {});
    const std::string prefix = outputs.size() > 1 ? head.name + "_" : "";
    const OriginScope scope(std::make_shared<const std::string>(head.name));
    const LossSpec* loss = LossSpec::of(head.loss);
    if (loss == nullptr) unscored.push_back(y_pred);
    in_context(fmt::format("output \"{}\"", head.name), [&] {
      if (loss != nullptr) {
        const Tensor value =
            loss->reduce(targets[target], y_pred, mask_of(outputs[i]), weights[target],
                         signature_.reader == Signature::Reader::processes);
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
        Totals::Figure& figure =
            metric_figures.emplace_back(Totals::Figure{name, 0, 0, spec.result});
        for (const Tensor& sum : spec.sums(targets[target], y_pred, mask_of(outputs[i]),
                                           is_weighted ? weights[target] : Tensor())) {
          figure.count += sums.emplace_back(sum).shape().size();
        }
      }
    });
    if (head.takes_targets()) ++target;
  }

  std::size_t next = 2 * loss_figures.size();
  for (Totals::Figure& figure : metric_figures) {
    figure.first = std::exchange(next, next + figure.count);
    loss_figures.push_back(std::move(figure));
  }
  sums_.resize(next);
  figures_ = std::make_shared<const std::vector<Totals::Figure>>(std::move(loss_figures));
  head_losses_ = losses.size();
  sum_results_ = sums.size();
  scoring.results = {total.defined() ? total : scalar(0, float32)};
  for (const Tensors* part : {&losses, &sums, &unscored})
    scoring.results.insert(scoring.results.end(), part->begin(), part->end());
  return model.complete(scoring);
}

}  // namespace switchyard::detail
