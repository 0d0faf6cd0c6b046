#pragma once

#include <functional>
#include <span>
#include <switchyard/logs.hpp>

#include "training/outcome.hpp"

namespace switchyard::detail {

// One figure of the logs, and its part of the sums.
struct Figure {
  std::string name;
  std::size_t first, count;
  std::function<double(std::span<const double>)> result;
};

inline double mean_per_row(std::span<const double> sums) { return sums[0] / sums[1]; }

// The results of a scoring graph are the total loss, the outputs' losses, then the metrics' sums.
struct ScoreLayout {
  std::vector<Figure> figures;  // The losses come first, each as {loss * rows, rows}.
  std::size_t output_losses = 0;
  std::size_t metric_results = 0;
  std::size_t sums = 0;                                            // Of all figures.
  std::map<std::string, std::size_t, std::less<>> named_losses{};  // Where their sums start.

  // Adds a figure for each name that the added losses of `graph` have.
  void add_named_losses(const Function& graph);
};

// Sums over batches, from which the logs follow.
class Totals {
 public:
  // Adds the executor's last run, on `own_rows` of a batch that has `total_rows` and this
  // `outcome`.
  void add(const std::shared_ptr<const ScoreLayout>& layout, const Executor& executor,
           const Outcome& outcome, Index own_rows, Index total_rows);
  // Empty before the first batch.
  std::vector<double>& sums() { return sums_; }
  Logs logs() const;

 private:
  std::shared_ptr<const ScoreLayout> layout_;
  std::vector<double> sums_;
};

}  // namespace switchyard::detail
