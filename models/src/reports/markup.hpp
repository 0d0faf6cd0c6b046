#pragma once

#include <string>
#include <string_view>

#include "core/escaped.hpp"

namespace switchyard::detail {

// `text` as it must be written to stay text in XML, and so in SVG and Graphviz's HTML-like labels.
inline std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : escaped_controls(text, "\t\n\r")) {
    if (c == '&' || c == '<' || c == '>' || c == '"') {
      escaped += "&#" + std::to_string(c) + ";";
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
  }
  return escaped;
}

}  // namespace switchyard::detail
