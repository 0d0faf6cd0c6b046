#pragma once

#include <chrono>

#include "distributed/cluster.hpp"
#include "training/totals.hpp"

namespace switchyard::detail {

// Reports one epoch to std::clog: a bar on a terminal, and a line at the end.
class Progress {
 public:
  // `batches` is 0 if it is not known. Of a `cluster`, rank 0 alone reports, and draws no bar.
  Progress(int verbose, const Cluster* cluster, std::string title, Index batches);

  void update(Index done, const Totals& totals);
  void finish(Index done, const Logs& logs) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool is_shown_, has_bar_;
  std::string title_;
  Index batches_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point drawn_ = start_;
};

}  // namespace switchyard::detail
