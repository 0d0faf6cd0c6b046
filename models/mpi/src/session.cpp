#include <mpi.h>

#include <atomic>
#include <cstdlib>
#include <exception>
#include <functional>
#include <iostream>
#include <limits>
#include <switchyard/mpi.hpp>
#include <vector>

#include "distributed/cluster.hpp"

namespace switchyard {

using namespace detail;

namespace {

void check(const char* function, int code) {
  if (code == MPI_SUCCESS) return;
  std::string reason(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  if (MPI_Error_string(code, reason.data(), &length) != MPI_SUCCESS) length = 0;
  fail("{} failed with code {}: {}", function, code, reason.substr(0, length));
}

// Cluster::current cannot tell, since it stays null in a process that runs alone.
std::atomic<bool> has_session = false;

bool has_mpi_ended() {
  int is_ended = 0;
  check("MPI_Finalized", MPI_Finalized(&is_ended));
  return is_ended != 0;
}

}  // namespace

class MpiSession::Transport : public Cluster {
 public:
  Transport() {
    require(!has_mpi_ended(), "MPI has ended, and cannot start again in this process");
    int is_started = 0;
    check("MPI_Initialized", MPI_Initialized(&is_started));
    owns_mpi_ = is_started == 0;
    int provided = 0;
    if (owns_mpi_)
      check("MPI_Init_thread", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    // Keeps our messages, and how their errors are handled, apart from the program's.
    check("MPI_Comm_dup", MPI_Comm_dup(MPI_COMM_WORLD, &world_));
    check("MPI_Comm_set_errhandler", MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN));
    check("MPI_Comm_rank", MPI_Comm_rank(world_, &rank_));
    check("MPI_Comm_size", MPI_Comm_size(world_, &size_));
    // MPI_Finalize first deletes this attribute, so we leave in time even if the program calls it.
    check("MPI_Comm_create_keyval",
          MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_deletion, &key_, nullptr));
    check("MPI_Comm_set_attr", MPI_Comm_set_attr(MPI_COMM_SELF, key_, this));
  }

  ~Transport() override {
    if (has_left_) return;
    // Left unfinished, MPI makes mpirun end the other ranks once the program has told its error.
    const bool is_unwinding = has_left_ = std::uncaught_exceptions() > exceptions_;
    or_abort([&] {
      check("MPI_Comm_delete_attr", MPI_Comm_delete_attr(MPI_COMM_SELF, key_));
      check("MPI_Comm_free_keyval", MPI_Comm_free_keyval(&key_));
      if (owns_mpi_ && !is_unwinding) check("MPI_Finalize", MPI_Finalize());
    });
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(void* values, DType dtype, Index count) override {
    bytes_summed += count * bytes_of(dtype);
    for (Index done = 0; done < count; done += longest_message) {
      check("MPI_Allreduce",
            MPI_Allreduce(MPI_IN_PLACE, as_bytes(values) + done * bytes_of(dtype),
                          static_cast<int>(std::min(count - done, longest_message)),
                          dtype == float32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, world()));
    }
  }

  void broadcast(void* bytes, Index count, int root) override {
    for (Index done = 0; done < count; done += longest_message) {
      check("MPI_Bcast", MPI_Bcast(as_bytes(bytes) + done,
                                   static_cast<int>(std::min(count - done, longest_message)),
                                   MPI_BYTE, root, world()));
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
    check("MPI_Allgatherv", MPI_Allgatherv(own, counts_[rank_], MPI_INT64_T, all, counts_.data(),
                                           starts_.data(), MPI_INT64_T, world()));
  }

  [[noreturn]] void abort(const std::string& message) override {
    std::cerr << fmt::format("error on rank {}: {}\n", rank_, message) << std::flush;
    if (!has_left_) MPI_Abort(world_, 1);
    std::_Exit(1);
  }

 private:
  static constexpr Index longest_message = Index{1} << 27;  // MPI counts in int.

  MPI_Comm world() const {
    require(!has_left_, "MPI has ended, so the processes cannot train together");
    return world_;
  }

  // Where no exception may pass.
  void or_abort(const std::function<void()>& action) {
    const std::string error = error_of(action);
    if (!error.empty()) abort(error);
  }

  static int on_deletion(MPI_Comm /*self*/, int /*key*/, void* transport, void* /*extra*/) {
    static_cast<Transport*>(transport)->leave();
    return MPI_SUCCESS;
  }

  void leave() {
    if (has_left_) return;
    or_abort([&] {
      call_roll({.leaving = 1});
      check("MPI_Comm_free", MPI_Comm_free(&world_));
    });
    has_left_ = true;
  }

  MPI_Comm world_{};
  int key_ = MPI_KEYVAL_INVALID;
  bool has_left_ = false;
  int rank_ = 0;
  int size_ = 1;
  bool owns_mpi_ = false;
  std::vector<int> counts_, starts_;  // Of the last gather.
  int exceptions_ = std::uncaught_exceptions();
};

MpiSession::MpiSession() {
  require(!has_session, "only one MpiSession can exist at a time");
  transport_ = std::make_unique<Transport>();
  has_session = true;
  // A process that runs alone keeps its ordinary errors.
  if (transport_->size() > 1) Cluster::current = transport_.get();
}

MpiSession::~MpiSession() {
  Cluster::current = nullptr;
  has_session = false;
}

int MpiSession::rank() const { return transport_->rank(); }

int MpiSession::size() const { return transport_->size(); }

}  // namespace switchyard
