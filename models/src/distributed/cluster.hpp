#pragma once
// The processes that train one model together. The MPI component supplies the transport, so that
// nothing else links it.

#include <atomic>
#include <span>
#include <string>

#include "core/elements.hpp"

namespace switchyard::detail {

// Every process makes the same calls in the same order.
class Cluster {
 public:
  // What the processes tell each other before each step, summed.
  struct Roll {
    double rows = 0;
    double stopping = 0;
    double leaving = 0;
  };

  Cluster() = default;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  virtual ~Cluster() = default;

  // Null in a program that runs alone.
  static inline std::atomic<Cluster*> current = nullptr;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  // Replaces float32 or float64 values by their sums over the processes.
  virtual void sum(void* values, DType dtype, Index count) = 0;
  virtual void broadcast(void* bytes, Index count, int root) = 0;
  // Fills `all` with the words of each process in turn, of which `counts` gives the numbers.
  virtual void gather(const Index* own, std::span<const Index> counts, Index* all) = 0;
  // Prints `message` and ends every process.
  [[noreturn]] virtual void abort(const std::string& message) = 0;

  double sum(double value) {
    sum(&value, float64, 1);
    return value;
  }
  // A process that leaves answers this call too, so the others fail instead of waiting for it.
  Roll call_roll(const Roll& own) {
    std::array values{own.rows, own.stopping, own.leaving};
    sum(values.data(), float64, values.size());
    if (values[2] > 0 && own.leaving == 0)
      abort("another process ended while this one was training");
    return {values[0], values[1], values[2]};
  }

  // All that this process has given to sums and gathers: gradients, flags and logs.
  Index bytes_summed = 0;
};

// Whether this process prints and saves.
inline bool is_chief(const Cluster* cluster = Cluster::current) {
  return cluster == nullptr || cluster->rank() == 0;
}

}  // namespace switchyard::detail
