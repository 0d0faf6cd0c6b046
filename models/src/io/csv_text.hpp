#pragma once

#include <string>
#include <string_view>

#include "core/escaped.hpp"

namespace switchyard::detail {

// `text` as one CSV cell. A leading apostrophe keeps a spreadsheet from taking it for a formula.
inline std::string csv_text(std::string_view text) {
  constexpr std::size_t nowhere = std::string_view::npos;
  const bool is_negative_number =
      text.size() > 1 && text[0] == '-' && text.find_first_not_of("0123456789.,", 1) == nowhere;
  std::string cell = text.find_first_of("=+-@\t\r") == 0 && !is_negative_number ? "'" : "";
  // Alone, a carriage return would let a cell write over the line in a terminal.
  for (std::size_t end = 0; end != nowhere; text.remove_prefix(std::min(end + 2, text.size()))) {
    end = text.find("\r\n");
    for (const char c : escaped_controls(text.substr(0, end), "\t\n"))
      cell.append(c == '"' ? 2 : 1, c);
    if (end != nowhere) cell += "\r\n";
  }
  return cell.find_first_of(",;\t\"\r\n") == nowhere ? cell : '"' + cell + '"';
}

}  // namespace switchyard::detail
