#pragma once
// Texts are uint8, with each one's UTF-8 bytes and then zeros along the last axis.

#include <string_view>
#include <switchyard/array.hpp>

namespace switchyard::detail {

inline std::string_view without_padding(std::string_view text) {
  return text.substr(0, text.find_last_not_of('\0') + 1);
}

// Views into `texts`, without their zeros.
std::vector<std::string_view> texts_in(const Array& texts);

}  // namespace switchyard::detail
