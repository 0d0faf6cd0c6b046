#include "training/totals.hpp"

#include <set>

#include "ops/effects.hpp"

namespace switchyard::detail {

void ScoreLayout::add_named_losses(const Function& graph) {
  std::set<std::string> names;
  visit_nested(graph, [&](const Node& node) {
    if (node.is(add_loss_op)) names.insert(node.attributes.as<AddedLoss>().name);
  });
  names.erase("");
  for (const std::string& name : names) {
    require(std::ranges::count(figures, name, &Figure::name) == 0,
            "an added loss is named \"{}\", as another figure of the logs is", name);
    figures.push_back({name, sums, 2, mean_per_row});
    named_losses[name] = std::exchange(sums, sums + 2);
  }
}

void Totals::add(const std::shared_ptr<const ScoreLayout>& layout, const Executor& executor,
                 const Outcome& outcome, Index own_rows, Index total_rows) {
  if (!layout_) layout_ = layout;
  sums_.resize(layout->sums);
  double* sum = sums_.data();
  *sum++ += static_cast<double>(own_rows) * outcome.loss;
  *sum++ += static_cast<double>(own_rows);
  for (std::size_t i = 0; i < layout->output_losses; ++i) {
    // This process's part of the mean over the whole batch.
    const Value& part = executor.result(1 + i);
    *sum++ += static_cast<double>(total_rows) * element_at(part.data, part.dtype, 0);
    *sum++ += static_cast<double>(own_rows);
  }
  for (std::size_t i = 0; i < layout->metric_results; ++i) {
    const Value& result = executor.result(1 + layout->output_losses + i);
    visit_dtype(result.dtype, [&]<class T>(T) {
      for (Index k = 0; k < result.size; ++k) *sum++ += static_cast<double>(result.as<T>()[k]);
    });
  }
  for (const auto& [name, first] : layout->named_losses)
    sums_[first + 1] += static_cast<double>(own_rows);
  for (const auto& [name, part] : outcome.effects.named_losses)
    sums_[layout->named_losses.find(name)->second] += static_cast<double>(total_rows) * part;
}

Logs Totals::logs() const {
  Logs logs;
  if (!layout_) return logs;
  for (const Figure& figure : layout_->figures)
    logs[figure.name] = figure.result(std::span(sums_).subspan(figure.first, figure.count));
  return logs;
}

}  // namespace switchyard::detail
