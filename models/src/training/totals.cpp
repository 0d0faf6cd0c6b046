#include "training/totals.hpp"

namespace switchyard::detail {

void Totals::add(const std::shared_ptr<const ScoreLayout>& layout, const Executor& executor,
                 double loss, Index own_rows, Index total_rows) {
  if (!layout_) layout_ = layout;
  sums_.resize(layout->sums);
  double* sum = sums_.data();
  *sum++ += static_cast<double>(own_rows) * loss;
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
}

Logs Totals::logs() const {
  Logs logs;
  if (!layout_) return logs;
  for (const Figure& figure : layout_->figures)
    logs[figure.name] = figure.result(std::span(sums_).subspan(figure.first, figure.count));
  return logs;
}

}  // namespace switchyard::detail
