#pragma once

#include <switchyard/feed.hpp>

#include "core/dims.hpp"

namespace switchyard::detail {

// The feed's array for each of `names`, by position or by name. With `allow_missing`, a named feed
// may leave some out, which are null.
std::vector<const Array*> match_feed(const Feed& feed, const std::vector<std::string>& names,
                                     std::string_view kind, bool allow_missing = false);

}  // namespace switchyard::detail
