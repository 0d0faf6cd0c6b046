// Reads a table in two passes: one measures its columns, and the other fills them.
#include <cmath>
#include <istream>

#include "core/access.hpp"
#include "data/cells.hpp"
#include "data/reading.hpp"
#include "data/table_data.hpp"

namespace switchyard {
namespace {

using namespace detail;

void scan_rows(const Bytes& text, const Layout& layout,
               const std::function<void(const Record&)>& take) {
  check_quotes(scan_records(text, layout.dialect, [&](const Record& record) {
    if (record.line >= layout.first_line) take(record);
    return true;
  }));
}

// The bytes of each column that every row reaches.
std::vector<std::size_t> measure_columns(const Bytes& text, TableData& table) {
  const Index width = std::ssize(table.columns);
  std::vector<std::size_t> sizes(width);
  Index empty_rows = 0, first_empty_line = 0;
  scan_rows(text, table.layout, [&](const Record& row) {
    if (row.filled == 0) {
      // Only in a table of one column may a blank line stand for a row.
      if ((row.cells() > 0 || width == 1) && empty_rows++ == 0) first_empty_line = row.line;
      return;
    }
    // Between spaces, a cell that is missing may be any of the row's.
    const bool is_short = row.cells() < width && table.layout.dialect.delimiter == ' ';
    require(row.filled <= width && !is_short,
            "line {}, column {}: the row has {} cell(s), but the table has {} column(s)", row.line,
            std::min(row.cells(), width) + 1, row.cells(), width);
    for (; std::ssize(sizes) > row.cells(); sizes.pop_back())
      table.columns[sizes.size() - 1] = {.short_line = row.line, .short_cells = row.cells()};
    for (Index i = 0; i < std::ssize(sizes); ++i) sizes[i] += row.cell(i).size() + 1;
    table.starts_row.resize(row.line);
    table.starts_row.push_back(true);
    ++table.rows;
    table.empty_rows = empty_rows;
    table.first_empty_line = first_empty_line;
  });
  require(table.rows > 0, "has a header but no rows");
  return sizes;
}

char mark_shown_by(std::string_view cell) {
  if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) return 0;
  const auto number = parse_number(cell);
  return number && !number->may_be_grouped ? number->mark : '\0';
}

// Gives the last row.
Record fill_columns(const Bytes& text, TableData& table, std::vector<std::size_t> room) {
  std::vector<std::size_t> next;
  std::size_t total = 0;
  for (std::size_t i = 0; i < room.size(); total += room[i++])
    next.push_back(table.columns[i].start = total);
  table.cells.resize(total);
  Record last;
  Index rows = 0;
  scan_rows(text, table.layout, [&](const Record& row) {
    if (row.filled == 0) return;
    for (Index i = 0; i < std::ssize(room); ++i) {
      const std::string_view cell = row.cell(i);
      require(cell.size() < room[i], "changed while it was being read");
      room[i] -= cell.size() + 1;
      next[i] += cell.copy(&table.cells[next[i]], cell.size()) + 1;
      if (table.columns[i].mark == 0) table.columns[i].mark = mark_shown_by(cell);
    }
    if (++rows == table.rows) last = row;
  });
  require(rows == table.rows, "changed while it was being read");
  return last;
}

// A spreadsheet's last row may say "Total" and hold the sum of a column.
void refuse_totals(const TableData& table, const Record& last) {
  Index width = 0;
  while (width < last.filled && table.columns[width].short_line == 0) ++width;
  bool is_named = false, has_sum = false;
  for (Index column = 0; column < width; ++column) {
    const std::string_view cell = last.cell(column);
    const std::string word = name_key(cell.substr(0, cell.find(':')));
    if (word != "total" && word != "totals" && word != "grand total" && word != "sum") continue;
    Index count = 0;
    for (Cells cells(table, column); cells.advance();) count += cells.text() == cell ? 1 : 0;
    is_named = count == 1;
  }
  const auto value = [](std::string_view cell) {
    return parse_number(cell).value_or(CellNumber()).value;
  };
  for (Index column = 0; is_named && table.rows > 2 && column < width; ++column) {
    double sum = 0;
    for (Cells cells(table, column); cells.advance() && cells.row() + 1 < table.rows;)
      sum += value(cells.text());
    has_sum = has_sum || std::abs(sum - value(last.cell(column))) < 1e-3 * std::abs(sum);
  }
  require(!has_sum, "line {} holds the totals of the rows above it; remove it", last.line);
}

void check_options(const CsvOptions& options) {
  require(options.decimal.value_or('.') == '.' || options.decimal == ',',
          "the decimal mark must be a point or a comma");
  require(
      std::string_view("\"\r\n").find(options.delimiter.value_or(',')) == std::string_view::npos,
      "the delimiter cannot be a quote or a line end");
  require(options.skip_lines.value_or(0) >= 0, "cannot skip a negative number of lines");
}

TableData parse_csv(const Bytes& text, const std::string& source, const CsvOptions& options,
                    const Precedent& precedent) {
  return reading(source, [&] {
    check_options(options);
    TableData table{source, find_layout(text, options, precedent), options};
    for (const std::string& name : table.layout.names) {
      table.columns_by_key[name_key(name)].push_back(std::ssize(table.columns));
      table.columns.emplace_back();
    }
    refuse_totals(table, fill_columns(text, table, measure_columns(text, table)));
    return table;
  });
}

Table handle_of(TableData table) {
  return Access::make<Table>(std::make_shared<const TableData>(std::move(table)));
}

}  // namespace

TableData detail::read_table(const std::filesystem::path& path, const CsvOptions& options,
                             const Precedent& precedent) {
  return parse_csv(*open_data(path, options.limits), path.string(), options, precedent);
}

Table read_csv(const std::filesystem::path& path, const CsvOptions& options) {
  return handle_of(read_table(path, options, {}));
}

Table read_csv(std::istream& in, const CsvOptions& options) {
  const std::string source = "the CSV stream";
  const auto fill = [&](std::span<char> room) -> Index {
    return in.rdbuf() != nullptr ? in.rdbuf()->sgetn(room.data(), std::ssize(room)) : 0;
  };
  const SharedBytes text = within_memory(
      source, [&] { return gathered_bytes(fill, source, unpacked_limit(options.limits)); });
  return handle_of(parse_csv(*text, source, options, {}));
}

}  // namespace switchyard
