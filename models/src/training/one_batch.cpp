// The calls of a model that take their arrays as one batch.
#include "training/step.hpp"

namespace switchyard {

using namespace detail;

namespace {

Logs step_on_batch(const Model& model, const Feed& x, const Feed& y, const Feed& sample_weight,
                   bool training) {
  Examples examples(model, x, y, sample_weight, std::nullopt, {.training = training});
  const Share share{&examples, examples.batches().rows_of(0)};
  Exchange alone;
  Totals totals;
  const std::string refusal =
      take_step(impl_of(model), share, share.rows.count, training, alone, totals);
  if (!refusal.empty()) fail_step(refusal, "in train_on_batch");
  return totals.logs();
}

std::vector<const Weight*> among_weights(const Model& model, const std::vector<Variable>& wanted) {
  const std::vector<Variable> all = model.weights();
  const TensorSet own(all.begin(), all.end());
  std::vector<const Weight*> list;
  for (const Variable& weight : wanted) {
    require(own.contains(weight), "\"{}\" is not a weight of {}", weight.name(), describe(model));
    list.push_back(&weight_of(weight));
  }
  std::ranges::sort(list);
  return list;
}

}  // namespace

Logs Model::train_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  return step_on_batch(*this, x, y, sample_weight, true);
}

Logs Model::test_on_batch(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  return step_on_batch(*this, x, y, sample_weight, false);
}

Gradients Model::gradients(const Feed& x, const Feed& y, const Feed& sample_weight) const {
  return gradients(x, y, sample_weight, {});
}

Gradients Model::gradients(const Feed& x, const Feed& y, const Feed& sample_weight,
                           const GradientOptions& options) const {
  ModelImpl& model = impl_of(*this);
  Purpose purpose{.training = true, .gradients_go_to_user = true};
  if (options.weights) purpose.only = among_weights(*this, *options.weights);
  Examples examples(*this, x, y, sample_weight, std::nullopt, purpose);
  Scorer& scorer = *examples.scorer();
  Batches& batches = examples.batches();
  Outcome outcome;
  scorer.run(batches.load(batches.rows_of(0), scorer.executor().threads()),
             model.training.draws.next_for_extra_run(), outcome);
  trainer_of(model).penalties.add_to(outcome, true);
  Gradients result;
  Totals totals;
  const Index count = batches.rows_of(0).count;
  totals.add(scorer.layout(), scorer.executor(), outcome, count, count);
  result.logs_ = totals.logs();
  for (const WeightGradient& gradient : outcome.gradients) {
    if (!purpose.asks_for(*gradient.slots->weight)) continue;
    const Array& value = gradient.slots->weight->value;
    if (const std::size_t rows = gradient.ids.size(); rows > 0) {
      result.set_rows(gradient.slots->variable, Array::borrow(gradient.ids.data(), {rows}),
                      Array::borrow(gradient.values, {rows, value.shape()[1]}, value.dtype()));
      continue;
    }
    result.entries_.emplace_back(
        gradient.slots->variable,
        Array::borrow(gradient.values, value.shape(), value.dtype()).copy());
  }
  return result;
}

}  // namespace switchyard
