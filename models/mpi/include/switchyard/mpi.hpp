#pragma once

#include <memory>

namespace switchyard {

/// While one exists, `fit` trains together with the other processes that `mpirun` started: weights
/// and seed come from rank 0, each rank takes its share of every batch, and rank 0 alone prints and
/// saves. An error in `fit` on any rank ends the job with its message. Link `switchyard::mpi`.
class MpiSession {
 public:
  /// Starts MPI, unless the program has. Throws if another session exists, or if MPI has ended.
  MpiSession();
  /// Waits for the other ranks, and ends MPI if this session started it. If the program has called
  /// `MPI_Finalize`, that did the waiting, and this does nothing.
  ~MpiSession();
  MpiSession(const MpiSession&) = delete;
  MpiSession& operator=(const MpiSession&) = delete;

  int rank() const;
  int size() const;

 private:
  class Transport;
  std::unique_ptr<Transport> transport_;
};

}  // namespace switchyard
