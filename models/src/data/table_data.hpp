#pragma once

#include <map>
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
  std::map<std::string, std::vector<Index>> columns_by_key{};  // See name_key.
  bool has_row_names = false;  // In a first column that the header does not name.
};

}  // namespace switchyard::detail
