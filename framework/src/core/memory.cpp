#include "core/memory.hpp"

#include <sys/mman.h>

#include <new>

namespace switchyard::detail {

void ask_for_huge_pages(void* block, Index bytes) {
  constexpr std::size_t huge_page = std::size_t{1} << 21;
  std::size_t space = bytes;
  if (std::align(huge_page, huge_page, block, space) != nullptr)
    madvise(block, space - space % huge_page, MADV_HUGEPAGE);
}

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
