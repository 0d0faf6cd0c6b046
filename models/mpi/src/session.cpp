#include <mpi.h>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <limits>
#include <switchyard/mpi.hpp>
#include <vector>

#include "distributed/cluster.hpp"

namespace switchyard {

using namespace detail;

class MpiSession::Transport : public Cluster {
 public:
  Transport() {
    int is_started = 0;
    int is_ended = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_ended);
    require(is_ended == 0, "MPI has ended, and cannot start again in this process");
    owns_mpi_ = is_started == 0;
    int provided = 0;
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &world_);  // Keeps our messages apart from the program's.
    MPI_Comm_rank(world_, &rank_);
    MPI_Comm_size(world_, &size_);
  }

  ~Transport() override {
    // Left unfinished, MPI makes mpirun end the other ranks once the program has told its error.
    if (std::uncaught_exceptions() > exceptions_) return;
    call_roll({.leaving = 1});
    MPI_Comm_free(&world_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(void* values, DType dtype, Index count) override {
    bytes_summed += count * bytes_of(dtype);
    for (Index done = 0; done < count; done += longest_message) {
      MPI_Allreduce(MPI_IN_PLACE, as_bytes(values) + done * bytes_of(dtype),
                    static_cast<int>(std::min(count - done, longest_message)),
                    dtype == float32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, world_);
    }
  }

  void broadcast(void* bytes, Index count, int root) override {
    for (Index done = 0; done < count; done += longest_message) {
      MPI_Bcast(as_bytes(bytes) + done, static_cast<int>(std::min(count - done, longest_message)),
                MPI_BYTE, root, world_);
    }
  }

  void gather(const Index* own, std::span<const Index> counts, Index* all) override {
    bytes_summed += counts[rank_] * bytes_of(int64);
    counts_.clear();
    starts_.clear();
    Index total = 0;
    for (const Index count : counts) {
      starts_.push_back(static_cast<int>(total));
      counts_.push_back(static_cast<int>(count));
      total += count;
    }
    require(total <= std::numeric_limits<int>::max(), "{} bytes are too many for one MPI message",
            total * bytes_of(int64));
    MPI_Allgatherv(own, counts_[rank_], MPI_INT64_T, all, counts_.data(), starts_.data(),
                   MPI_INT64_T, world_);
  }

  [[noreturn]] void abort(const std::string& message) override {
    std::cerr << fmt::format("error on rank {}: {}\n", rank_, message) << std::flush;
    MPI_Abort(world_, 1);
    std::_Exit(1);
  }

 private:
  static constexpr Index longest_message = Index{1} << 27;  // MPI counts in int.

  MPI_Comm world_{};
  int rank_ = 0;
  int size_ = 1;
  bool owns_mpi_ = false;
  std::vector<int> counts_, starts_;  // Of the last gather.
  int exceptions_ = std::uncaught_exceptions();
};

MpiSession::MpiSession() {
  require(Cluster::current == nullptr, "only one MpiSession can exist at a time");
  transport_ = std::make_unique<Transport>();
  // A process that runs alone keeps its ordinary errors.
  if (transport_->size() > 1) Cluster::current = transport_.get();
}

MpiSession::~MpiSession() { Cluster::current = nullptr; }

int MpiSession::rank() const { return transport_->rank(); }

int MpiSession::size() const { return transport_->size(); }

}  // namespace switchyard
