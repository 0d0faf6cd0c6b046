#include "core/memory.hpp"

#include <new>

#ifdef __linux__
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace switchyard::detail {

#ifdef __linux__
namespace {

// On the whole pages inside a block. A system that declines only loses time.
void advise(void* block, std::size_t bytes, std::size_t page, int advice) {
  if (std::align(page, page, block, bytes) != nullptr) madvise(block, bytes - bytes % page, advice);
}

}  // namespace

void ask_for_huge_pages(void* block, Index bytes) {
  advise(block, bytes, std::size_t{1} << 21, MADV_HUGEPAGE);
}

void ask_for_pages_now([[maybe_unused]] void* block, [[maybe_unused]] Index bytes) {
#ifdef MADV_POPULATE_WRITE
  constexpr Index least_bytes = Index{1} << 15;
  if (bytes >= least_bytes) advise(block, bytes, sysconf(_SC_PAGESIZE), MADV_POPULATE_WRITE);
#endif
}

std::shared_ptr<void> zeroed_pages(Index bytes) {
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "out of memory: {} bytes were needed", bytes);
  ask_for_huge_pages(pages, bytes);
  return {pages, [bytes](void* block) { munmap(block, bytes); }};
}
#else
void ask_for_huge_pages(void* /*block*/, Index /*bytes*/) {}

void ask_for_pages_now(void* /*block*/, Index /*bytes*/) {}

std::shared_ptr<void> zeroed_pages(Index bytes) {
  std::shared_ptr<void> memory = allocate(bytes);
  std::fill_n(static_cast<char*>(memory.get()), bytes, 0);
  return memory;
}
#endif

std::shared_ptr<void> allocate(Index bytes) {
  static constexpr auto alignment = static_cast<std::align_val_t>(cache_line);
  void* memory = operator new(std::max<Index>(bytes, 1), alignment, std::nothrow);
  require(memory != nullptr, "out of memory: {} bytes were needed", bytes);
  // glibc may put a smaller block in the heap, where the request would outlast it.
  constexpr Index least_mapped_bytes = Index{32} << 20;
  if (bytes >= least_mapped_bytes) ask_for_huge_pages(memory, bytes);
  return {memory, [](void* block) { operator delete(block, alignment); }};
}

}  // namespace switchyard::detail
