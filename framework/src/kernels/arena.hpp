#pragma once
// The memory of one run. Blocks are handed out as steps need them and return when their last
// reader is done, so only the branches that run take any, in proportion to their rows.

#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/free_ranges.hpp"

namespace switchyard::detail {

class Arena;

// The header in front of a buffer.
struct alignas(cache_line) Block {
  std::atomic<int> references;
  int chunk;
  Index bytes;
  Arena* arena;

  void* data() { return this + 1; }
};

class Arena {
 public:
  explicit Arena(bool poison) : poison_(poison) {}
  ~Arena();
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  // Has one reference. Allocates from the system only when the arena must grow.
  Block* take(Index bytes);
  // Frees every block.
  void reset();
  // The same, and makes room for at least `bytes` in one piece.
  void reserve(Index bytes);
  // The bytes that it holds from the system.
  Index capacity() const;
  // Whether other threads may use this arena. If not, it takes no lock.
  void set_shared(bool shared) { shared_ = shared; }
  // The most bytes that were ever in use at once.
  Index peak() const { return peak_; }

  static void retain(Block* block) {
    if (block != nullptr) block->references.fetch_add(1, std::memory_order_relaxed);
  }
  static void release(Block* block) {
    if (block == nullptr) return;
    if (is_unique(block) || block->references.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      block->arena->give_back(block);
    }
  }
  static bool is_unique(const Block* block) {
    return block->references.load(std::memory_order_acquire) == 1;
  }

 private:
  struct Chunk {
    std::shared_ptr<void> memory;  // Null from when it is dropped to the next reset.
    Index bytes = 0;
    bool was_used = false;  // Since the last reset.
  };

  void add_chunk(Index bytes);
  void free_whole(int chunk);
  void drop_chunks(bool used_ones_too);
  void give_back(Block* block);

  std::vector<Chunk> chunks_;
  FreeRanges free_;  // Taken in order, so that the warmest memory is reused.
  Index in_use_ = 0;
  Index peak_ = 0;
  std::mutex mutex_;
  bool shared_ = false;
  bool poison_;
};

}  // namespace switchyard::detail
