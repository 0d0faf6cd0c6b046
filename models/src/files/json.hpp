#pragma once
// JSON text as Python writes it, where Infinity and NaN are numbers.

#include <switchyard/saving.hpp>

#include "config/config.hpp"

namespace switchyard::detail {

Config parse_json(std::string_view text, const LoadLimits& limits);
std::string to_json(const Config& config);

}  // namespace switchyard::detail
