#pragma once
// CSV text cut into cells, before anything is known of their meaning.

#include <string>
#include <string_view>
#include <vector>

#include "core/dims.hpp"

namespace switchyard::detail {

class Records {
 public:
  struct Record {
    Index line;
    Index first_cell;
    Index cells;
    Index filled;  // Up to the last cell that is not empty.
  };

  // Reads up to `most` records, leaving out empty ones. Stops at a misplaced quote.
  Records(std::string_view text, char delimiter, Index skipped_lines, Index most);

  const std::vector<Record>& all() const { return records_; }
  // Without spaces around it. Empty beyond the record's end.
  std::string_view cell(const Record& record, Index column) const;
  // The line of the record that has a misplaced quote, or 0.
  Index bad_line() const { return bad_line_; }

 private:
  void add_cell(std::string_view cell);
  void end_record();

  bool is_spaced_;
  std::string characters_;
  std::vector<std::size_t> bounds_{0};  // Of each cell in `characters_`.
  std::vector<Record> records_;
  Record open_{};
  Index line_ = 0;
  Index bad_line_ = 0;
};

}  // namespace switchyard::detail
