#pragma once
// Data-parallel steps: each process scores its share of a batch, and all apply the same update.

#include "distributed/cluster.hpp"
#include "model/model_impl.hpp"
#include "training/outcome.hpp"
#include "training/totals.hpp"

namespace switchyard::detail {

// What the processes of a fit tell each other. All make the same calls in the same order. This
// class is one process alone, which has nothing to tell.
class Exchange {
 public:
  Exchange() = default;
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  virtual ~Exchange() = default;

  // For plans and reports that differ when there are several processes.
  virtual Cluster* cluster() const { return nullptr; }
  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }

  // Gives every process rank 0's weights, optimizer state and seed.
  virtual void share_state(const Model& /*model*/) {}
  // The sum over the processes, which also waits for all.
  virtual Cluster::Roll call_roll(const Cluster::Roll& own) { return own; }
  // Turns the outcome of this process's rows, which may be none, into that of the whole batch. The
  // effects stay its own.
  virtual void merge(Outcome& /*outcome*/, Index /*own_rows*/, bool /*training*/) {}
  // Once each process has applied the effects of a merged training step.
  virtual void average_statistics() {}

  virtual Logs logs_of_all(const Totals& own) { return own.logs(); }
  virtual RouteCounts routes_of_all(const RouteCounts& own) { return own; }
  // Ends the others, which would wait for ever for a process that leaves with an exception.
  virtual void abandon(const std::string& /*error*/) {}
};

// With the processes of `cluster`, or alone if it is null.
std::unique_ptr<Exchange> make_exchange(Cluster* cluster);

}  // namespace switchyard::detail
