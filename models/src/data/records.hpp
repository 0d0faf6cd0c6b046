#pragma once
// CSV text cut into cells, before anything is known of their meaning.

#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "io/bytes.hpp"

namespace switchyard::detail {

struct Record {
  Index cells() const { return std::ssize(ends); }
  // Without spaces around it. Empty beyond the record's end.
  std::string_view cell(Index column) const {
    if (column >= filled) return {};
    const std::size_t start = column == 0 ? 0 : ends[column - 1];
    return std::string_view(characters).substr(start, ends[column] - start);
  }

  Index line = 0;
  Index filled = 0;             // Its cells up to the last that is not empty.
  bool has_bare_quote = false;  // In a cell that is not in quotes, as an inch mark is.
  std::string characters;
  std::vector<std::size_t> ends;  // Of each cell in `characters`.
};

struct Dialect {
  char delimiter;
  Index skipped_lines;
  Index max_columns;
  // Reading stops at about this many, past the skipped lines. A first record is then cut short.
  Index enough_bytes = std::numeric_limits<Index>::max();
};

// Gives `take` each record, empty ones too, while it returns true. The result is the line of a
// record that ended the reading with a misplaced quote, or 0.
Index scan_records(const Bytes& text, const Dialect& dialect,
                   const std::function<bool(const Record&)>& take);
// Throws unless that result is 0.
void check_quotes(Index bad_line);

}  // namespace switchyard::detail
