#pragma once

#include <span>
#include <switchyard/table.hpp>

#include "data/records.hpp"

namespace switchyard::detail {

struct TableData {
  std::span<const Records::Record> rows() const {
    return std::span(records.all()).subspan(first_row);
  }

  Records records;
  std::string source;  // For messages.
  char delimiter;
  std::optional<char> decimal;  // If the caller gave it.
  std::size_t first_row = 0;
  std::vector<std::string> names{};
};

}  // namespace switchyard::detail
