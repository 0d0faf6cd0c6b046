#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace switchyard::detail {

// `text` with the control characters of ASCII and Unicode, but for those in `kept`, spelt as \x1b.
inline std::string escaped_controls(std::string_view text, std::string_view kept = {}) {
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const bool is_wide = text[i] == '\xC2' && i + 1 < text.size() && (text[i + 1] & 0xE0) == 0x80;
    const auto code = static_cast<unsigned char>(text[is_wide ? ++i : i]);
    if ((is_wide || code < ' ' || code == 0x7F) && kept.find(text[i]) == std::string_view::npos) {
      escaped += fmt::format("\\x{:02x}", code);
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

}  // namespace switchyard::detail
