#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace switchyard::detail {

// What Graphviz's `dot` draws in the format of `extension`, such as ".svg". Nothing if that is not
// an image's. Throws if `dot` is missing or fails.
std::optional<std::string> image_of(std::string_view dot, std::string_view extension);

}  // namespace switchyard::detail
