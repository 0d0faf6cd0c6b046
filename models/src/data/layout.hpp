#pragma once
// Finds the table in a CSV file: its delimiter, where it starts and whether it has a header.

#include <switchyard/table.hpp>

#include "data/records.hpp"

namespace switchyard::detail {

// What the caller knows of the header. It settles only what the file leaves open.
struct Precedent {
  bool has_earlier_file = false;
  std::vector<std::string> earlier_names{};  // Empty if that had no header.
  std::vector<std::string> asked_names{};    // Columns that the file must have.
};

struct Layout {
  Dialect dialect;
  Index first_line = 0;  // Any before it are titles or the header.
  std::vector<std::string> names{};
  bool has_row_names = false;  // In a first column that the header does not name.
};

Layout find_layout(const Bytes& text, const CsvOptions& options, const Precedent& precedent);

}  // namespace switchyard::detail
