#pragma once
// Finds the table in a CSV file: its delimiter, where it starts and whether it has a header.

#include <switchyard/table.hpp>

#include "data/records.hpp"

namespace switchyard::detail {

// What is known of an earlier file of the same table. It settles only what this one leaves open.
struct Precedent {
  std::vector<std::string> names{};  // Empty if it had no header.
  bool exists = false;
};

struct Layout {
  Dialect dialect;
  Index first_line = 0;  // Any before it are titles or the header.
  std::vector<std::string> names{};
  bool has_row_names = false;  // In a first column that the header does not name.
};

Layout find_layout(const Bytes& text, const CsvOptions& options, const Precedent& precedent);

}  // namespace switchyard::detail
