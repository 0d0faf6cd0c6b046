#pragma once
// Lines for the user. A name in one cannot command the terminal.

#include <string_view>

namespace switchyard::detail {

// To std::clog.
void log_line(std::string_view line);
void log_warning(std::string_view line);

}  // namespace switchyard::detail
