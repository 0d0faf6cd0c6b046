#pragma once

#include <cstdint>
#include <filesystem>
#include <iosfwd>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <switchyard/array.hpp>
#include <switchyard/file_options.hpp>
#include <vector>

namespace switchyard {

namespace detail {
struct Access;
struct TableData;
}  // namespace detail

/// What is left out is worked out from the file. Where the file is ambiguous, the error names the
/// option that settles it.
struct CsvOptions {
  /// Found among comma, semicolon, tab and '|', and between numbers a space.
  std::optional<char> delimiter{};
  /// '.' or ','.
  std::optional<char> decimal{};
  std::optional<bool> header{};
  /// Lines above the table.
  std::optional<std::int64_t> skip_lines{};
  DataLimits limits{};
};

struct Labels {
  Array indices;                   ///< int32, of shape (rows,).
  std::vector<std::string> names;  ///< By index.
};

/// The cells of a CSV file; a cheap handle. Columns are found whatever the letter case and the
/// spaces, dots, hyphens or underscores between words. Errors name the file, the line and the
/// column.
class Table {
 public:
  std::int64_t rows() const;
  /// In file order. A column without a name has its number, from "1".
  const std::vector<std::string>& columns() const;
  /// Throws if one of `left_out` is not there. Also leaves out the row numbers that pandas and R
  /// write, in a first column that the header does not name; it is called "(index)".
  std::vector<std::string> columns_except(const std::vector<std::string>& left_out) const;
  /// The file's own spelling of a column, if it has it.
  std::optional<std::string> find_column(std::string_view column) const;
  /// Whether most of its cells hold something other than a number, true or false.
  bool is_text(std::string_view column) const;

  /// Of shape (rows, columns); true and false are 1 and 0. Throws on a cell that is empty, is not a
  /// finite number or does not fit `dtype`.
  Array numbers(const std::vector<std::string>& columns, DType dtype = float32) const;
  /// Texts of shape (rows, columns), without the spaces around them: see `Array::from`.
  Array texts(const std::vector<std::string>& columns) const;
  /// Numbers a column's texts by their place in `names`, and throws on any other. Without `names`,
  /// they are sorted; then "NA" and its kin throw, as do two that differ only in letter case or a
  /// final period.
  Labels labels(std::string_view column, std::vector<std::string> names = {}) const;

 private:
  friend struct detail::Access;
  explicit Table(std::shared_ptr<const detail::TableData> data) : data_(std::move(data)) {}

  std::shared_ptr<const detail::TableData> data_;
};

/// Reads UTF-8 text. Skips empty rows and a title above the header. Throws if a row has too many
/// cells, if the last one holds totals, or if there are no rows. A column that some row does not
/// reach throws when it is read.
Table read_csv(const std::filesystem::path& path, const CsvOptions& options = {});
Table read_csv(std::istream& in, const CsvOptions& options = {});

struct CsvColumn {
  std::string name;
  /// With several values in a row, it makes the columns `name_0`, `name_1`, ...
  Array values;
  /// If given, each value is an index, and is written as its label.
  std::vector<std::string> labels{};
};

/// With commas and a header. Text that a spreadsheet would run as a formula gets an apostrophe in
/// front, and control characters other than tabs and line ends are escaped. Throws unless the
/// columns have the same rows. A failure leaves an earlier file whole.
void write_csv(const std::filesystem::path& path, const std::vector<CsvColumn>& columns);
void write_csv(std::ostream& out, const std::vector<CsvColumn>& columns);

}  // namespace switchyard
