#pragma once
// A table's cells, column by column, in no more bytes than its file has.

#include <map>
#include <switchyard/table.hpp>

#include "data/layout.hpp"

namespace switchyard::detail {

struct TableData {
  struct Column {
    std::size_t start = 0;  // In `cells`.
    char mark = 0;          // The decimal mark that its cells show, if any.
    // The first row that ends before it, if any. Such a column cannot be read, and has no cells.
    Index short_line = 0, short_cells = 0;
  };

  // Throws unless exactly one column goes by that name.
  Index place_of(std::string_view name) const;
  std::optional<std::string> find(std::string_view name) const;
  // See Table::columns_except.
  std::vector<std::string> names_except(const std::vector<std::string>& left_out) const;
  Index line_of(Index row) const;

  std::string source;  // For messages.
  Layout layout;
  CsvOptions options;
  char fallback_mark = 0;  // For numbers whose decimal mark nothing else settles.
  std::map<std::string, std::vector<Index>> columns_by_key{};  // See name_key.
  Index rows = 0;
  std::vector<Column> columns{};
  std::string cells{};             // Each ends in a NUL.
  std::vector<bool> starts_row{};  // By line.
  // Of the rows between others whose cells are all empty.
  Index empty_rows = 0, first_empty_line = 0;
};

TableData read_table(const std::filesystem::path& path, const CsvOptions& options,
                     const Precedent& precedent);

// Goes down one column.
class Cells {
 public:
  // Throws if a row ends before it.
  Cells(const TableData& table, Index column);

  // Moves to the next row, at first to the first. False after the last.
  bool advance() {
    if (++row_ >= table_->rows) return false;
    text_ = next_;
    next_ += text_.size() + 1;
    return true;
  }
  std::string_view text() const { return text_; }
  Index row() const { return row_; }
  // Throws, with the place of this cell and its text in front of `problem`.
  [[noreturn]] void refuse(std::string_view problem, std::string_view advice = "") const;

 private:
  const TableData* table_;
  Index column_, row_ = -1;
  const char* next_;
  std::string_view text_;
};

}  // namespace switchyard::detail
