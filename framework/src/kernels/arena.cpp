#include "kernels/arena.hpp"

#include <cstring>
#include <new>

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)0)
#endif

namespace switchyard::detail {

Arena::~Arena() { drop_chunks(true); }

// The first range that fits, oldest chunk first. A chunk was added only when no older one had room,
// so a run that repeats the requests of the one before gets the same places, and adds none.
Block* Arena::take(Index bytes) {
  const Index total = round_up(bytes, cache_line) + cache_line;
  std::unique_lock lock(mutex_, std::defer_lock);
  if (shared_) lock.lock();
  if (free_.largest() < total) {
    constexpr Index least_chunk = Index{64} << 10;
    constexpr Index most_slack = Index{64} << 20;
    drop_chunks(false);
    add_chunk(std::max(total, std::clamp(capacity() / 2, least_chunk, most_slack)));
  }
  const auto [chunk, memory, end] = free_.take(total);
  chunks_[chunk].was_used = true;
  in_use_ += total;
  peak_ = std::max(peak_, in_use_);

  ASAN_UNPOISON_MEMORY_REGION(memory, bytes + cache_line);
  auto* block = new (memory) Block{1, chunk, total, this};
  if (poison_) std::memset(block->data(), 0xFF, bytes);
  return block;
}

void Arena::reset() {
  std::erase_if(chunks_, [](const Chunk& chunk) { return chunk.memory == nullptr; });
  free_.clear();
  in_use_ = 0;
  for (int i = 0; i < std::ssize(chunks_); ++i) {
    chunks_[i].was_used = false;
    free_whole(i);
  }
}

void Arena::reserve(Index bytes) {
  if (bytes > (chunks_.empty() ? 0 : chunks_[0].bytes)) {
    drop_chunks(true);
    add_chunk(bytes);
  }
  reset();
}

Index Arena::capacity() const {
  Index total = 0;
  for (const Chunk& chunk : chunks_) total += chunk.bytes;
  return total;
}

void Arena::add_chunk(Index bytes) {
  bytes = round_up(bytes, cache_line);
  chunks_.push_back({allocate(bytes), bytes});
  free_whole(static_cast<int>(chunks_.size()) - 1);
}

void Arena::free_whole(int chunk) {
  auto* begin = static_cast<std::byte*>(chunks_[chunk].memory.get());
  free_.add({chunk, begin, begin + chunks_[chunk].bytes});
  ASAN_POISON_MEMORY_REGION(begin, chunks_[chunk].bytes);
}

void Arena::drop_chunks(bool used_ones_too) {
  if (used_ones_too) free_.clear();
  for (int i = 0; i < std::ssize(chunks_); ++i) {
    Chunk& chunk = chunks_[i];
    if (chunk.was_used && !used_ones_too) continue;
    ASAN_UNPOISON_MEMORY_REGION(chunk.memory.get(), chunk.bytes);
    free_.remove_chunk(i);
    chunk = {};
  }
}

void Arena::give_back(Block* block) {
  std::unique_lock lock(mutex_, std::defer_lock);
  if (shared_) lock.lock();
  auto* begin = reinterpret_cast<std::byte*>(block);
  const FreeRanges::Range range{block->chunk, begin, begin + block->bytes};
  in_use_ -= block->bytes;
  ASAN_POISON_MEMORY_REGION(range.begin, range.end - range.begin);
  free_.add(range);
}

}  // namespace switchyard::detail
