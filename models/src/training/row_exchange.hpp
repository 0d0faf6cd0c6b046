#pragma once

#include "distributed/cluster.hpp"
#include "optimizers/weight_slots.hpp"

namespace switchyard::detail {

// Sums the gradients of sparse tables over the processes, sending only the rows that each has.
class RowExchange {
 public:
  // Every process passes the same tables, with no ids where it has no rows. Each gradient becomes
  // the sum, the same to the bit everywhere, and is valid until the next call.
  void sum(Cluster& cluster, std::span<WeightGradient* const> tables);

 private:
  void pack(std::span<WeightGradient* const> tables);

  // A process sends, for each table: a count, the ids, and the rows in whole words.
  std::vector<Index> own_, all_;
  std::vector<double> sizes_;
  std::vector<Index> counts_;
  std::vector<const Index*> cursors_;  // For each process: its part for the next table.
  std::vector<RowSums> sums_;
};

}  // namespace switchyard::detail
