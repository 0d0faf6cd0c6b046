#include "runtime/arena.hpp"

#include <cstring>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

namespace switchyard::detail {

Arena::~Arena() { drop_chunks(); }

Block* Arena::take(Index bytes) {
  const Index total = round_up(bytes, cache_line) + cache_line;
  std::unique_lock lock(mutex_, std::defer_lock);
  if (shared_) lock.lock();
  const auto fits = [&](const Range& range) { return range.end - range.begin >= total; };
  auto range = std::ranges::find_if(free_, fits);
  if (range == free_.end()) {
    grow(std::max(total, capacity_));
    range = std::ranges::find_if(free_, fits);
  }
  std::byte* memory = range->begin;
  range->begin += total;
  if (range->begin == range->end) free_.erase(range);
  in_use_ += total;
  peak_ = std::max(peak_, in_use_);

  ASAN_UNPOISON_MEMORY_REGION(memory, bytes + cache_line);
  auto* block = new (memory) Block{1, total, this};
  if (poison_) std::memset(block->data(), 0xFF, bytes);
  return block;
}

void Arena::reset(Index bytes) {
  if (chunks_.size() > 1 || capacity_ < bytes) {
    // Pages that are never touched cost nothing, and the slack absorbs changing routes.
    const Index wanted = std::max(bytes, capacity_ + capacity_ / 2);
    drop_chunks();
    grow(wanted);
  }
  free_.clear();
  in_use_ = 0;
  if (chunks_.empty()) return;
  auto* begin = static_cast<std::byte*>(chunks_[0].memory.get());
  free_.push_back({begin, begin + capacity_});
  ASAN_POISON_MEMORY_REGION(begin, capacity_);
}

void Arena::grow(Index bytes) {
  constexpr std::size_t usual_fragments = 256;
  free_.reserve(usual_fragments);
  bytes = round_up(bytes, cache_line);
  // The spare line keeps the free ranges of neighbouring chunks from merging.
  chunks_.push_back({allocate(bytes + cache_line), bytes});
  capacity_ += bytes;
  auto* begin = static_cast<std::byte*>(chunks_.back().memory.get());
  add_free({begin, begin + bytes});
}

void Arena::drop_chunks() {
  for ([[maybe_unused]] const Chunk& chunk : chunks_) {
    ASAN_UNPOISON_MEMORY_REGION(chunk.memory.get(), chunk.bytes);
  }
  chunks_.clear();
  free_.clear();
  capacity_ = 0;
}

void Arena::add_free(Range range) {
  ASAN_POISON_MEMORY_REGION(range.begin, range.end - range.begin);
  const auto next = std::ranges::lower_bound(free_, range.begin, {}, &Range::begin);
  const bool joins_next = next != free_.end() && next->begin == range.end;
  if (next != free_.begin() && std::prev(next)->end == range.begin) {
    std::prev(next)->end = joins_next ? next->end : range.end;
    if (joins_next) free_.erase(next);
  } else if (joins_next) {
    next->begin = range.begin;
  } else {
    free_.insert(next, range);
  }
}

void Arena::give_back(Block* block) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (shared_) lock.lock();
  auto* begin = reinterpret_cast<std::byte*>(block);
  in_use_ -= block->bytes;
  add_free({begin, begin + block->bytes});
}

}  // namespace switchyard::detail
