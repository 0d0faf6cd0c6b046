#include "core/memory.hpp"

#include <new>

namespace switchyard::detail {

std::shared_ptr<void> allocate(Index bytes) {
  static constexpr auto alignment = static_cast<std::align_val_t>(cache_line);
  void* memory = operator new(std::max<Index>(bytes, 1), alignment, std::nothrow);
  require(memory != nullptr, "out of memory: {} bytes were needed", bytes);
  return {memory, [](void* block) { operator delete(block, alignment); }};
}

}  // namespace switchyard::detail
