#include "training/examples.hpp"

#include <switchyard/settings.hpp>

#include "feeding/feed.hpp"
#include "training/binary_labels.hpp"

namespace switchyard::detail {
namespace {

// The type of a batch of `values`. An axis that is free in the output stays free, so that one plan
// serves every length.
Signature::Column column_for(const Array& values, DType dtype, const Dims& output,
                             const Batches& batches) {
  Dims shape(values.shape());
  if (shape.rank() > 0) shape[0] = batches.has_free_input() ? batch_rows : unknown_size;
  for (int axis = 1; axis < std::min(shape.rank(), output.rank()); ++axis) {
    if (output[axis] < 0) shape[axis] = unknown_size;
  }
  return {dtype, shape};
}

// A list may also hold an array for each output that takes no targets.
std::vector<const Array*> for_targets(const Feed& feed, const ModelGraph& graph,
                                      const Objective& objective, const char* kind,
                                      bool allow_missing) {
  const std::size_t given = feed.entries().size();
  if (given == objective.target_names.size() || given != graph.output_names.size())
    return match_feed(feed, objective.target_names, kind, allow_missing);
  const std::vector<const Array*> all = match_feed(feed, graph.output_names, kind);
  std::vector<const Array*> arrays;
  for (const std::size_t output : objective.target_outputs) arrays.push_back(all[output]);
  return arrays;
}

// Throws before compile, and so before the data can give a Sequential its shape.
const ModelGraph& compiled_graph(ModelImpl& model, const Feed& x) {
  (void)trainer_of(model);
  return model.graph_for(x);
}

}  // namespace

Examples::Examples(const Model& model, const Feed& x, const Feed& y, const Feed& sample_weight,
                   std::optional<Index> batch_size, const Purpose& purpose)
    : model_(model),
      impl_(impl_of(model)),
      y_(y),
      sample_weight_(sample_weight),
      purpose_(purpose),
      batches_(compiled_graph(impl_, x), x, batch_size) {
  const bool is_shared = purpose.cluster != nullptr;
  require(batches_.rows() > 0 || (is_shared && !batch_size), "the inputs have no rows");
  require(batches_.has_free_input() || !is_shared,
          "processes share a batch by its rows, so an input needs a free batch axis");
  match_targets();
}

const std::shared_ptr<Scorer>& Examples::scorer() {
  if (trainer_ != impl_.training.trainer || !scorer_->is_current()) match_targets();
  return scorer_;
}

void Examples::match_targets() {
  Trainer& trainer = trainer_of(impl_);
  if (purpose_.training) (void)trainer.optimizer();
  const ModelGraph& graph = impl_.graph();
  const Objective& objective = trainer.objective(impl_);
  const auto add_column = [&](const Array& values, DType dtype, const char* kind, std::size_t i) {
    batches_.add_column(values, dtype, kind, objective.target_names[i]);
    const Dims& output = dims_of(graph.function.results[objective.target_outputs[i]]);
    return column_for(values, dtype, output, batches_);
  };

  batches_.remove_added_columns();
  Signature signature{.purpose = purpose_, .threads = num_threads()};
  const std::vector<const Array*> targets = for_targets(y_, graph, objective, "target", false);
  for (std::size_t i = 0; i < targets.size(); ++i)
    signature.targets.push_back(add_column(*targets[i], targets[i]->dtype(), "target", i));
  signature.weights.resize(targets.size());
  std::vector<const Array*> weights(targets.size());
  if (const auto& given = sample_weight_.entries(); !given.empty()) {
    const bool is_for_all = given.size() == 1 && given[0].name.empty();
    weights = is_for_all ? std::vector(targets.size(), &given[0].values)
                         : for_targets(sample_weight_, graph, objective, "sample_weight", true);
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i] != nullptr)
        signature.weights[i] = add_column(*weights[i], float32, "sample_weight", i);
    }
  }
  for (std::size_t i = 0; i < targets.size(); ++i)
    check_binary_labels(graph, objective, objective.target_outputs[i], *targets[i], weights[i]);
  scorer_ = trainer.scorer_for(model_, signature);
  trainer_ = impl_.training.trainer;
}

}  // namespace switchyard::detail
