#pragma once

#include <string>
#include <string_view>

namespace switchyard::detail {

// `text` as one CSV cell. A leading apostrophe keeps a spreadsheet from taking it for a formula.
inline std::string csv_text(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell.find_first_of(",;\t\"\r\n") == std::string::npos ? cell : '"' + cell + '"';
}

}  // namespace switchyard::detail
