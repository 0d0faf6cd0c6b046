#include "kernels/threads.hpp"

#include <atomic>
#include <exception>
#include <mutex>
#include <vector>

#include "core/memory.hpp"
#include "kernels/denormals.hpp"
#include "kernels/lane_scratch.hpp"
#include "kernels/pool.hpp"

namespace switchyard::detail {

class Threads::Team {
 public:
  explicit Team(int lanes) : pool_(lanes), shares_(lanes) {}

  void run(Index tasks, const void* body, Task task) {
    const int lanes = static_cast<int>(std::min<Index>(std::ssize(shares_), tasks));
    for (int lane = 0; lane < lanes; ++lane) {
      shares_[lane].next.store(tasks * lane / lanes, std::memory_order_relaxed);
      shares_[lane].end = tasks * (lane + 1) / lanes;
    }
    const auto work = [&](int lane) {
      const FlushDenormals flush;
      for (int offset = 0; offset < lanes; ++offset) {
        Share& share = shares_[(lane + offset) % lanes];
        for (Index next = share.next++; next < share.end; next = share.next++)
          attempt(body, task, next, lane);
      }
    };
    pool_.run(lanes, std::cref(work));
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  struct alignas(cache_line) Share {
    std::atomic<Index> next;
    Index end = 0;
  };

  // Keeps the error of the earliest task, as a serial loop would.
  void attempt(const void* body, Task task, Index index, int lane) {
    try {
      task(body, index, lane);
    } catch (...) {
      const std::scoped_lock lock(error_mutex_);
      if (error_ && failed_task_ < index) return;
      error_ = std::current_exception();
      failed_task_ = index;
    }
  }

  Pool pool_;
  std::vector<Share> shares_;
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Index failed_task_ = 0;
};

Threads::Threads() = default;

// Scratch is taken now, so that no later run allocates it, whichever branch is the first to need
// it.
Threads::Threads(int count) : count_(count) {
  if (count == 1) {
    scratch_ = allocate(sizeof(LaneScratch));
    return;
  }
  for (int i = 0; i < count; ++i) lanes_.push_back(std::make_unique<Threads>(1));
}

Threads::~Threads() = default;

Threads& Threads::serial() {
  // Never destroyed, so that static destructors can use it.
  alignas(Threads) static std::array<std::byte, sizeof(Threads)> room;
  static Threads& one = *new (room.data()) Threads;
  return one;
}

LaneScratch& Threads::scratch() {
  void* memory = lane(0).scratch_.get();
  require(memory != nullptr, "Threads::serial() has no scratch; inside a task, use Threads::lane");
  return *static_cast<LaneScratch*>(memory);
}

void Threads::run(Index tasks, const void* body, Task task) {
  if (!team_) team_ = std::make_unique<Team>(count_);
  team_->run(tasks, body, task);
}

}  // namespace switchyard::detail
