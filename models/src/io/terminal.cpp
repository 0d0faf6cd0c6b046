#include "io/terminal.hpp"

#include <iostream>
#include <switchyard/logs.hpp>

#include "core/escaped.hpp"

namespace switchyard {

std::string printable(std::string_view text) { return detail::escaped_controls(text); }

void detail::log_line(std::string_view line) { std::clog << printable(line) + '\n'; }

void detail::log_warning(std::string_view line) { log_line("warning: " + std::string(line)); }

}  // namespace switchyard
