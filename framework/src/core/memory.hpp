#pragma once

#include <memory>

#include "core/dims.hpp"

namespace switchyard::detail {

inline constexpr Index cache_line = 64;

// Uninitialised memory on a cache-line boundary. Throws an Error when there is not enough.
std::shared_ptr<void> allocate(Index bytes);
// Straight from the system where it allows, and then not taken until it is written.
std::shared_ptr<void> zeroed_pages(Index bytes);
// For a large block that will be filled. It then costs far fewer page faults.
void ask_for_huge_pages(void* block, Index bytes);
// For a block that is about to be written whole. Its pages come in one call, not one fault each.
void ask_for_pages_now(void* block, Index bytes);

}  // namespace switchyard::detail
