#pragma once
// Data-parallel steps: each process scores its share of a batch, and all apply the same update.

#include "distributed/cluster.hpp"
#include "training/trainer.hpp"

namespace switchyard::detail {

// The sum of a scalar over the processes, as an op. It makes a loss's divisor that of the whole
// batch, so that the processes' losses and gradients simply add up.
Tensor sum_over_processes(const Tensor& count);

class Exchange {
 public:
  // Gives every process rank 0's weights, optimizer state and seed.
  Exchange(Cluster& cluster, const Model& model);

  // Runs this process's share, which is null if it has no rows, and returns the whole batch's loss.
  double run(BatchStep* step, RunOptions options, Index total_rows, bool training);
  // Applies the step that has run.
  void commit(BatchStep* step, bool training);

  Logs logs_of_all(Totals totals) const;
  RouteCounts routes_of_all(const RouteCounts& own) const;

 private:
  // For each weight, summed over the processes.
  struct Use {
    float gradients = 0;
    float penalties = 0;
    float statistic_rows = 0;
  };
  // A weight's part of a message. Null `values` count as zeros.
  struct Part {
    std::size_t weight;
    const void* values;
    double factor = 1;
    const void* sum = nullptr;
  };

  void share_state() const;
  void agree_on_uses(const BatchStep* step, Index rows);
  void sum_parts();
  std::size_t number_of(const Weight& weight) const { return numbers_.at(&weight); }

  Cluster& cluster_;
  ModelImpl& model_;
  std::vector<Variable> weights_;
  std::unordered_map<const Weight*, std::size_t> numbers_;
  std::vector<Use> own_uses_, uses_;
  std::vector<Part> parts_;
  std::array<std::vector<double>, 2> messages_;  // For float32 and for float64.
  std::vector<WeightGradient> gradients_;
};

}  // namespace switchyard::detail
